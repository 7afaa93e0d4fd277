#include "columns/point_estimate.h"

#include <numbers>

namespace dgm {
namespace {

using torch::Tensor;

/// Returns the weighted mean [rows] of `x` [rows, draws], which is the circular mean if `column` is periodic.
Tensor compute_weighted_mean(const Column& column, const Tensor& x, const Tensor& weights) {
  if (!column.range.periodic) return (weights * x).sum(1) / weights.sum(1);
  const double frequency = 2 * std::numbers::pi / (column.range.high - column.range.low);
  return at::atan2((weights * (x * frequency).sin()).sum(1), (weights * (x * frequency).cos()).sum(1)) /
         frequency;
}

/// Returns whether each of `values` is a category, or a point mass off the scale of the other cells.
Tensor find_markers(const Column& column, const Tensor& values) {
  if (column.type != ColumnType::kReal || column.limits == Range())
    return at::ones_like(values, torch::kBool);
  return (values < column.limits.low) | (values > column.limits.high) |
         ((values < 0) * (column.support.low >= 0));
}

}  // namespace

std::pair<Tensor, Tensor> compute_point_estimate(const Column& column, const Tensor& cells,
                                                 const Tensor& weights) {
  constexpr double kAlmostCertain = 0.98;
  const Tensor all_rows = cells.new_ones({cells.size(0)}, torch::kBool);
  if (column.values.empty() || column.type == ColumnType::kLevel)
    return {compute_weighted_mean(column, cells, weights), all_rows};
  const Tensor values = torch::tensor(column.values, cells.options());
  if (column.is_ordinal())
    return {
        values.take((compute_weighted_mean(column, cells, weights).unsqueeze(1) - values).abs().argmin(1)),
        ~all_rows};

  // The last code stands for every other value.
  const int64_t count = values.size(0);
  const Tensor nearest = at::searchsorted(values, cells.contiguous()).clamp_max(count - 1);
  const Tensor codes = nearest.masked_fill(values.take(nearest) != cells, count);
  const Tensor masses =
      cells.new_zeros({cells.size(0), count + 1}).scatter_add(1, codes, weights).slice(1, 0, -1);
  const Tensor is_marker = find_markers(column, values);
  const Tensor ordinary_weights = weights * ~at::constant_pad_nd(is_marker, {0, 1}).take(codes);
  const auto [mode_mass, mode] = (masses * (is_marker | (masses > kAlmostCertain))).max(1);
  const Tensor uses_mean = (mode_mass <= kAlmostCertain) & (mode_mass < ordinary_weights.sum(1));
  return {at::where(uses_mean, compute_weighted_mean(column, cells, ordinary_weights), values.take(mode)),
          uses_mean};
}

}  // namespace dgm
