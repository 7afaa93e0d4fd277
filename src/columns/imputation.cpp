// Imputes missing values: exactly if the inner model supports that, and otherwise by importance sampling.

#include <torch/utils.h>

#include <algorithm>

#include "backends/blocks.h"
#include "columns/point_estimate.h"
#include "columns/relation_map.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "dgm/columns/table_model.h"
#include "montecarlo/completions.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Returns `estimates` [rows, columns], rounded to the columns' grids where `is_mean`.
Tensor round_means(const TableModel& model, const Tensor& estimates, const Tensor& is_mean) {
  return at::where(is_mean, model.columns().round_cells(estimates), estimates);
}

/// Returns a point estimate for each column of `x` [rows, draws, columns].
Tensor compute_point_estimates(const TableModel& model, const Tensor& x, const Tensor& weights) {
  std::vector<Tensor> estimates, is_mean;
  for (const auto& [i, column] : std::views::enumerate(model.schema().features))
    std::tie(estimates.emplace_back(), is_mean.emplace_back()) =
        compute_point_estimate(column, x.select(2, i).contiguous(), weights);
  return round_means(model, at::stack(estimates, 1), at::stack(is_mean, 1));
}

/// Returns point estimates [`row_count`, columns] from the `predictions` of the inner model's features. The
/// other cells are NaN.
Tensor estimate_from_predictions(const TableModel& model, const std::vector<WeightedValues>& predictions,
                                 int64_t row_count) {
  // The nodes of all real features are decoded together, each in its own column.
  const Variables& variables = model.inner().variables();
  const auto is_real = [&](int64_t feature) { return variables.get_category_count(feature) == 0; };
  int64_t node_count = 0;
  for (const auto& [i, prediction] : std::views::enumerate(predictions))
    node_count = std::max(node_count, is_real(i) ? prediction.values.numel() : 0);
  const Tensor nodes = torch::zeros({node_count, variables.features}, model.value_options());
  for (const auto& [i, prediction] : std::views::enumerate(predictions)) {
    if (is_real(i))
      nodes.select(1, i).slice(0, 0, prediction.values.numel()).copy_(prediction.values.flatten());
  }
  const Tensor decoded = model.columns().decode_base(nodes);

  const Tensor estimates = torch::full({row_count, model.features()}, std::nan(""), model.value_options());
  const Tensor is_mean = at::zeros_like(estimates, torch::kBool);
  const std::vector<int64_t> column_indices = to_indices(model.columns().feature_columns());
  for (const auto& [i, prediction] : std::views::enumerate(predictions)) {
    const int64_t index = column_indices[i];
    const Column& column = model.schema().features[index];
    if (prediction.rows.numel() == 0 || (column.type == ColumnType::kReal && !is_real(i))) continue;
    const Tensor values =
        torch::tensor(column.values, model.value_options()).expand({prediction.rows.size(0), -1});
    Tensor weights = prediction.weights.to(torch::kDouble);
    Tensor cells =
        is_real(i) ? decoded.select(1, index).slice(0, 0, weights.numel()).view_as(weights) : values;
    if (column.has_point_masses()) {
      const Tensor gates = predictions[i - 1].weights.to(torch::kDouble);
      cells = at::cat({cells, values}, 1);
      weights = at::cat({weights * gates.slice(1, 0, 1), gates.slice(1, 1)}, 1);
    }
    const auto [estimate, uses_mean] = compute_point_estimate(column, cells, weights);
    estimates.select(1, index).index_copy_(0, prediction.rows, estimate);
    is_mean.select(1, index).index_copy_(0, prediction.rows, uses_mean);
  }
  return round_means(model, estimates, is_mean);
}

/// Imputes `x` from weighted draws. If `noise` [rows] is defined, it selects one draw for each row.
TableModel::Imputation impute_by_sampling(const TableModel& model, const Tensor& x, const Tensor& context,
                                          const Tensor& noise) {
  const Tensor filled = at::empty_like(x);
  const Tensor sizes = montecarlo::draw_completions(
      model, x, context, montecarlo::kImputationLimits,
      noise.defined() ? Generator(make_generator(std::hash<double>()(noise[0].item<double>())))
                      : std::nullopt,
      [&](const montecarlo::Completions& draws) {
        filled.index_copy_(0, draws.rows,
                           noise.defined() ? draws.select_draws(gather_rows(noise, draws.rows))
                                           : compute_point_estimates(model, draws.x, draws.weights));
      });
  return {filled, sizes};
}

}  // namespace

Tensor TableModel::encode_observed(const Tensor& x) const {
  const Mapped encoded = columns_->encode(x);
  const Tensor observed = encoded.value.masked_fill(
      encoded.log_det.isneginf().index_select(1, columns_->feature_columns()), std::nan(""));
  return schema_.features.front().type == ColumnType::kLevel ? observed.round() : observed;
}

WeightedDraws TableModel::do_complete(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  const Context encoded = encode_context(context);
  const WeightedDraws draws = inner_->complete(encode_observed(x), noise, encoded.inner);
  const Tensor decoded = columns_->decode(draws.x.flatten(0, 1).to(torch::kDouble));
  const Tensor observed = repeat_rows(x, noise.size(1));
  const WeightedDraws filled = columns_->relations() != nullptr
                                   ? columns_->relations()->condition(observed, decoded)
                                   : WeightedDraws{at::where(observed.isnan(), decoded, observed),
                                                   at::zeros_like(decoded.select(1, 0))};
  return {filled.x.unflatten(0, draws.log_weight.sizes()),
          filled.log_weight.view_as(draws.log_weight) + draws.log_weight};
}

std::shared_ptr<TableModel> TableModel::make_imputation_view(const Tensor& contexts) const {
  const std::shared_ptr<Model> imputer = find_imputer(*inner_);
  return imputer ? make_view(imputer) : conditionable(contexts);
}

Tensor TableModel::impute_directly(const Tensor& x, const Tensor& context, const Tensor& noise) const {
  const Tensor observed = encode_observed(x);
  const auto* predictable = inner_->get_interface<Predictable>();
  if (predictable == nullptr || noise.defined())
    return columns_->decode(inner_->impute(observed, context, noise).to(torch::kDouble));
  const Tensor estimates = compute_in_blocks(observed, 16 * features(), [&](int64_t first, int64_t end) {
    const auto get_block = [&](const Tensor& rows) {
      return rows.defined() ? rows.slice(0, first, end).to(inner_->value_options()) : rows;
    };
    const Tensor block = get_block(observed);
    return Tensors{estimate_from_predictions(*this, predictable->predict_missing(block, get_block(context)),
                                             block.size(0))};
  })[0];
  // A constant or derived column has no prediction.
  return at::where(estimates.isnan(), columns_->decode(observed.nan_to_num(0)), estimates);
}

TableModel::Imputation TableModel::impute_with_diagnostics(const Tensor& x, const Tensor& context,
                                                           const Tensor& noise) const {
  if (find_imputer(*inner_)) return make_imputation_view()->impute_with_diagnostics(x, context, noise);

  const torch::NoGradGuard no_grad;
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const Context encoded = encode_context(rows.context);
  const RelationMap* relations = columns_->relations();
  const Tensor is_missing = rows.x.isnan();
  Imputation result{rows.x.clone(),
                    at::full_like(rows.x.select(1, 0), std::numeric_limits<double>::infinity())};
  Tensor needs_sampling = encoded.mask_rows(is_missing.any(1), 0);
  const bool is_linear = std::ranges::none_of(schema_.features, [](const Column& column) {
    return column.is_bounded() || column.has_point_masses() || column.is_ordinal();
  });
  if (inner_->get_interface<Predictable>() != nullptr ||
      (inner_->abilities().missing && relations == nullptr && (noise.defined() || is_linear))) {
    result.x =
        impute_directly(rows.x, encoded.inner, noise.defined() ? noise.slice(1, 0, noise_features()) : noise);
    needs_sampling &=
        relations != nullptr ? relations->find_constrained_rows(rows.x) : at::zeros_like(needs_sampling);
  }
  if (const Tensor pending = needs_sampling.nonzero().squeeze(1); pending.numel() > 0) {
    const Tensor contexts = gather_rows(rows.context, pending);
    const Imputation sampled = impute_by_sampling(
        *conditionable(contexts), gather_rows(rows.x, pending), contexts,
        noise.defined() ? gather_rows(noise.select(1, 0).to(value_options()), pending) : noise);
    result.x.index_copy_(0, pending, sampled.x);
    result.effective_draws.index_copy_(0, pending, sampled.effective_draws);
  }
  // Means and modes that are taken column by column need not satisfy the relations.
  if (relations != nullptr) result.x = relations->condition(rows.x, result.x).x;
  result.x = at::where(is_missing, encoded.mask_rows(result.x, std::nan("")), rows.x);
  return result;
}

Tensor TableModel::do_impute(const Tensor& x, const Tensor& context, const Tensor& noise) const {
  return impute_with_diagnostics(x, context, noise).x;
}

}  // namespace dgm
