// A TableModel's scores of incomplete rows, and its model of which cells are missing.

#include "core/rows.h"
#include "core/tensors.h"
#include "dgm/columns/table_model.h"
#include "dgm/factorized/made.h"
#include "distributions/formulas.h"
#include "montecarlo/completions.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Estimates log p(the observed features of `x`) as the mean weight of the completions that `model` draws.
Tensor estimate_marginal(const Model& model, const Tensor& x, const Tensor& context) {
  // The scores of rows have a variance of at least features / 2. This keeps the estimate's variance, which is
  // 1 / min_effective_draws, under 1% of that for a table of over 8 features.
  const double min_effective_draws = std::clamp(400 / static_cast<double>(model.features()), 8.0, 24.0);
  Tensor scores = x.new_empty({x.size(0)});
  montecarlo::draw_completions(
      model, x, context, {.min_draws = 64, .max_draws = 4096, .min_effective_draws = min_effective_draws}, {},
      [&](const montecarlo::Completions& draws) {
        scores.index_copy_(0, draws.rows, draws.log_weight.logsumexp(1) - std::log(draws.x.size(1)));
      });
  return scores;
}

}  // namespace

Tensor TableModel::compute_observed_log_prob(const Tensor& x, const Tensor& context) const {
  if (inner_->abilities().missing || !x.isnan().any().item<bool>()) return log_prob(x, context);
  const torch::NoGradGuard no_grad;
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const std::shared_ptr<TableModel> view = conditionable(rows.context);
  return rows.unflatten(
      compute_score(rows.x, rows.context, [&](const Tensor& inner_x, const Tensor& inner_context) {
        const Tensor is_incomplete = inner_x.isnan().any(1);
        const Tensor incomplete = is_incomplete.nonzero().squeeze(1);
        const Tensor complete = (~is_incomplete).nonzero().squeeze(1);
        return inner_x.new_empty({inner_x.size(0)})
            .index_copy(0, complete,
                        inner_->log_prob(gather_rows(inner_x, complete), gather_rows(inner_context, complete))
                            .to(torch::kDouble))
            .index_copy(0, incomplete,
                        estimate_marginal(view->inner(), gather_rows(inner_x, incomplete),
                                          gather_rows(inner_context, incomplete)));
      }));
}

void TableModel::add_missingness_model() {
  std::vector<int64_t> columns;
  for (const auto& [index, column] : std::views::enumerate(schema_.features)) {
    if (column.has_missing_values) columns.push_back(index);
  }
  if (columns.empty()) return;
  incomplete_columns_ = register_derived("incomplete_columns", torch::tensor(columns));
  int64_t input_count = inner_->context();
  for (int64_t i = 0; i < inner_->features(); ++i)
    input_count += std::max<int64_t>(1, inner_->variables().get_category_count(i) - 1);
  const Variables indicators{std::ssize(columns), input_count, std::vector<int64_t>(columns.size(), 2)};
  missingness_ = add_child("missingness", std::make_shared<Made>(indicators, Conditional::gaussian(),
                                                                 NetworkOptions{{64}, Activation::kSilu}));
}

TableModel::InnerRows TableModel::make_missingness_rows(const Tensor& is_missing,
                                                        const InnerRows& rows) const {
  const Tensor inputs =
      concat_columns(formulas::one_hot_encode(rows.x, inner_->variables().categories), rows.context);
  return {is_missing.to(rows.x.options()).index_select(1, incomplete_columns_),
          inputs.nan_to_num(0).clamp(-5, 5),
          {}};
}

Tensor TableModel::sample_missing_cells(const Tensor& x, const Tensor& context,
                                        const Generator& generator) const {
  const torch::NoGradGuard no_grad;
  Tensor mask = torch::zeros(x.sizes(), value_options().dtype(torch::kBool));
  if (!missingness_) return mask;
  const Tensor inputs = make_missingness_rows(mask, encode_inner_rows(x, context)).context;
  mask.index_copy_(1, incomplete_columns_, missingness_->sample(x.size(0), inputs, generator) > 0);
  return mask & ~mask.all(1, true);
}

}  // namespace dgm
