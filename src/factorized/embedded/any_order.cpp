#include "dgm/factorized/any_order.h"

#include <torch/utils.h>

#include "backends/aten/tensor_formulas.h"
#include "backends/blocks.h"
#include "backends/tracing.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "factorized/embedded/feature_heads.h"
#include "factorized/embedded/quantile_warp.h"

namespace dgm {

using torch::Tensor;

AnyOrder::AnyOrder(Variables variables, int64_t components, NetworkOptions options)
    : EmbeddedModel(std::move(variables), components, std::move(options), /*is_masked=*/false),
      cell_order_(register_exact("cell_order", torch::arange(std::ssize(cells())))) {
  std::vector<int64_t> first_features, feature_cells;
  for (const auto& [index, cell] : std::views::enumerate(cells())) {
    first_features.push_back(cell.first);
    feature_cells.resize(cell.end, index);
  }
  first_features_ = register_derived("first_features", torch::tensor(first_features));
  feature_cells_ = register_derived("feature_cells", torch::tensor(feature_cells));
}

void AnyOrder::check_state() const {
  if (!std::get<0>(cell_order_.cpu().sort()).equal(torch::arange(std::ssize(cells()))))
    fail("cell_order must be a permutation of the {} cells", cells().size());
}

std::vector<int64_t> AnyOrder::get_cell_order() const {
  return to_indices(compute_constant([&] { return cell_order_.cpu(); }));
}

// If a cell is missing at random, its conditional is unbiased only given the cells that explain its absence.
// So the cells that are missing least often come first.
void AnyOrder::fit_cell_order(const Tensor& x) {
  cell_order_.copy_(x.index_select(1, first_features_).isnan().sum(0).argsort(/*stable=*/true, 0));
}

Tensor AnyOrder::training_score(const Tensor& x, const Tensor& context, const TrainingStep& step) const {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const Tensor noise = step.draw_noise(rows.x.size(0), [&](int64_t count) {
    return sample_noise({count, std::ssize(cells()) + 1}, rows.x.options(), step.generator);
  });
  // The cells whose noise is below the row's threshold are inputs. At least one observed cell is a target.
  const Tensor is_missing = rows.x.index_select(1, first_features_).isnan();
  const Tensor ranks = noise.slice(1, 1).masked_fill(is_missing, -INFINITY);
  const Tensor is_target = (ranks >= at::minimum(noise.slice(1, 0, 1), ranks.amax(1, true))) & ~is_missing;
  const Tensor is_hidden = is_target.index_select(1, feature_cells_);
  const Tensor is_ignored = ~is_hidden | rows.x.isnan();
  const auto [scores, log_slopes] = warp_features(rows.x);
  const Tensor terms =
      score_features(scores.masked_fill(is_ignored, 0),
                     hide_absent_features(scores).masked_fill(is_hidden, std::nan("")), rows.context);
  const Tensor scale = (~is_missing).sum(1).to(rows.x.dtype()) / is_target.sum(1).clamp_min(1);
  return rows.unflatten(terms.masked_fill(is_ignored, 0).sum(1) * scale + log_slopes.sum(1));
}

Tensor AnyOrder::compute_ordered_terms(const Tensor& x, const Tensor& context) const {
  const std::vector<int64_t> order = get_cell_order();
  return compute_in_blocks(x, count_row_values(), [&](int64_t first, int64_t end) {
    const Tensor block = slice_rows(x, first, end);
    const Tensor known = hide_absent_features(block);
    std::map<int64_t, Tensor> parameters;
    traverse_cells(at::full_like(block, std::nan("")), slice_rows(context, first, end), order,
                   [&](const Cell& cell, const Tensor& cell_parameters) {
                     parameters[cell.first] = cell_parameters;
                     return known.slice(1, cell.first, cell.end);
                   });
    const Tensor all_parameters = at::cat(std::vector(std::from_range, std::views::values(parameters)));
    return Tensors{
        compute_terms(block.masked_fill(block.isnan(), 0), all_parameters).masked_fill(block.isnan(), 0)};
  })[0];
}

WeightedDraws AnyOrder::draw_block(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  std::vector<int64_t> order = get_cell_order();
  const auto skip_observed_cells = [&] {
    const std::vector<double> is_missing = to_vector(x.isnan().any(0));
    std::erase_if(
        order, [&](int64_t i) { return is_missing[cells()[i].first] + is_missing[cells()[i].end - 1] == 0; });
  };
  run_traceably(skip_observed_cells, [] {});
  const auto draw = [&](const Cell& cell, const Tensor& parameters) {
    return draw_cell(cell, parameters, x, noise);
  };
  return {traverse_cells(hide_absent_features(x), context, order, draw), at::zeros_like(x.select(1, 0))};
}

std::vector<WeightedValues> AnyOrder::predict_missing(const Tensor& x, const Tensor& context) const {
  const torch::NoGradGuard no_grad;
  const Tensor parameters = compute_parameters(hide_absent_features(warp_features(x).value), context).t();
  std::vector<WeightedValues> predictions;
  for (int64_t i = 0; i < features(); ++i) {
    const Tensor rows = x.select(1, i).isnan().nonzero().squeeze(1);
    const Tensor raw =
        parameters.slice(1, heads().get_first_parameter(i), heads().get_first_parameter(i + 1));
    const auto [values, weights] = heads().get_conditional(i).compute_quadrature(raw.index_select(0, rows));
    predictions.push_back(
        {rows,
         heads().get_conditional(i).is_discrete()
             ? values
             : warp()
                   .map_rows(Direction::kInverse, values.reshape({1, -1}), rows.new_full({1}, i))
                   .value.view_as(values),
         weights});
  }
  return predictions;
}

Predictable::CellScorer AnyOrder::make_cell_scorer(const Tensor& x, const Tensor& context,
                                                   int64_t first_feature) const {
  const torch::NoGradGuard no_grad;
  const Tensor parameters = compute_parameters(hide_absent_features(warp_features(x).value), context);
  const auto score_feature = [this, parameters](int64_t feature, const Tensor& rows, const Tensor& values) {
    const Conditional& conditional = heads().get_conditional(feature);
    const Tensor raw =
        parameters.narrow(0, heads().get_first_parameter(feature), conditional.parameter_count());
    if (conditional.is_discrete())
      return conditional.compute_category_log_probs(raw.t()).take(rows * conditional.size +
                                                                  values.to(torch::kLong));
    const auto [scores, log_slopes] =
        warp().map_rows(Direction::kForward, values.unsqueeze(0), rows.new_full({1}, feature));
    return (compute_log_density(conditional.get_score(), raw.index_select(1, rows).unsqueeze(0), scores) +
            log_slopes)[0];
  };
  return [=](const Tensor& rows, const Tensor& values) {
    Tensor scores = score_feature(first_feature, rows, values.select(1, 0));
    if (values.size(1) == 1) return scores;
    const Tensor present = (values.select(1, 0) == 0).nonzero().squeeze(1);
    return scores.index_add_(
        0, present, score_feature(first_feature + 1, rows.take(present), values.select(1, 1).take(present)));
  };
}

Tensor AnyOrder::do_impute(const Tensor& x, const Tensor& context, const Tensor& noise) const {
  if (noise.defined()) return draw_in_blocks(x, noise, context).x;
  const Tensor filled = x.detach().clone();
  for (int64_t i = 0; const auto& [rows, values, weights] : predict_missing(x, context)) {
    const Tensor estimates = heads().get_conditional(i).is_discrete() ? weights.argmax(1).to(x.dtype())
                                                                      : (values * weights).sum(1);
    filled.select(1, i++).index_copy_(0, rows, estimates);
  }
  return mask_absent_features(filled, filled);
}

}  // namespace dgm
