#include "columns/real_codec.h"

#include "dgm/core/random.h"
#include "distributions/ties.h"

namespace dgm {

using torch::Tensor;

namespace {

/// Returns `x` with the same sample in all columns that positive `tie_rates` connect. They then get one
/// transform, so cells that are equal have equal features.
Tensor pool_tied_columns(const Tensor& x, const Tensor& tie_rates) {
  const Tensor pairs = tie_rates.nonzero();
  if (pairs.numel() == 0) return x;
  const Tensor groups = torch::arange(x.size(1));
  for (const Tensor& pair : pairs.unbind())
    groups.masked_fill_(groups == groups[pair[0].item<int64_t>()], groups[pair[1].item<int64_t>()].item());
  Tensor pooled = x.clone();
  for (const Tensor& group : std::get<0>(at::_unique(groups)).unbind()) {
    const Tensor members = (groups == group).nonzero().squeeze(1);
    const Tensor sources = members.take(torch::arange(x.size(0)) % members.size(0)).unsqueeze(1);
    pooled.index_put_({at::indexing::Slice(), members.to(x.device())}, x.gather(1, sources.to(x.device())));
  }
  return pooled;
}

}  // namespace

std::array<double, 3> scale_to_integers(const Grid& grid) {
  const auto is_integer = [](double value) {
    return std::abs(value - std::round(value)) <= 1e-12 * std::abs(value);
  };
  constexpr int kMaxExactPower = 22;
  for (int decimals = 0; decimals <= kMaxExactPower; ++decimals) {
    const double unit = std::pow(10.0, decimals);
    if ((std::abs(grid.origin) + grid.step) * unit >= 1e10) break;
    if (is_integer(grid.step * unit) && is_integer(grid.origin * unit))
      return {std::round(grid.step * unit), std::round(grid.origin * unit), unit};
  }
  return {grid.step, grid.origin, 1};
}

double round_value(const Grid& grid, double value) {
  const auto [step, origin, unit] = scale_to_integers(grid);
  return column_formulas::round_to_grid(value, step, origin, unit);
}

RealCodec::RealCodec(const std::vector<Column>& columns, RealTransforms transforms)
    : scaler_(std::move(transforms.scaler)), bounds_(std::move(transforms.bounds)) {
  std::vector<int64_t> gated;
  std::vector<Column> gated_columns;
  std::vector<double> grids;
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    grids.append_range(scale_to_integers(column.grid));
    if (!column.has_point_masses()) continue;
    gated.push_back(index);
    gated_columns.push_back(column);
  }
  if (std::ranges::any_of(columns, [](const Column& column) { return !column.weekly_cycle.empty(); }))
    cycles_ = register_module("cycles", std::make_shared<WeeklyCycles>(columns));
  const auto has_soft_bounds = [&](const Column& column) {
    return column.support != Range() || (transforms.uses_limits && column.limits != Range());
  };
  if (std::ranges::any_of(columns, has_soft_bounds))
    soft_bounds_ = register_module(
        "soft_bounds", std::make_shared<SoftBounds>(columns, cycles_.get(), transforms.uses_limits));
  if (!gated.empty()) {
    gated_ = register_derived("gated", torch::tensor(gated));
    point_masses_ = register_module("point_masses", std::make_shared<ValueTable>(gated_columns));
  }
  if (std::ranges::any_of(columns, [](const Column& column) { return column.grid.step > 0; }))
    grids_ = register_derived("grids", torch::tensor(grids, torch::kDouble).view({-1, 3}).t().contiguous());
}

bool RealCodec::has_valid_values(const Column& column) {
  return column.labels.empty() && std::ssize(column.values) < Variables::kMaxCategories;
}

std::vector<int64_t> RealCodec::get_categories(const Column& column) {
  if (!column.has_point_masses()) return {0};
  return {std::ssize(column.values) + 1, 0};
}

void RealCodec::initialize(const Tensor& sample) {
  const Tensor shift = draw_jitter(sample, /*dequantizes=*/true, make_generator(0)).value;
  const Tensor x = fill_point_masses(sample, compute_gates(sample), std::nan(""));
  if (bounds_) bounds_->initialize(x);
  const Tensor unconstrained = unconstrain(x, shift).value;
  scaler_->initialize(Direction::kInverse,
                      scaler_->is_adaptive() && !bounds_
                          ? pool_tied_columns(unconstrained, compute_tie_rates(x, 0))
                          : unconstrained,
                      {});
}

Mapped RealCodec::draw_jitter(const Tensor& cells, bool dequantizes, const at::Generator& generator) const {
  const bool has_steps = dequantizes && grids_.defined();
  if (!has_steps && !has_images()) return {};
  const auto draw_uniform = [&] {
    return torch::rand(cells.sizes(), generator, torch::kFloat).to(cells.options());
  };
  Mapped jitter{has_steps ? (draw_uniform() - 0.5) * (grids_[0] / grids_[2]) : at::zeros_like(cells),
                cells.new_zeros({cells.size(0)})};
  if (!has_images()) return jitter;
  const Tensor shifts = compute_image_shifts(cells);
  const Tensor probability = bounds_->compute_image_probabilities(cells).masked_fill(shifts == 0, 0);
  const Tensor takes_second = draw_uniform() < probability;
  return {jitter.value + shifts * takes_second,
          -at::where(takes_second, probability, 1 - probability).log().sum(1)};
}

std::pair<Tensor, Tensor> RealCodec::enumerate_images(const Tensor& cells) const {
  const Tensor image_shifts = compute_image_shifts(cells);
  Tensor rows = at::ones_like(cells.select(1, 0), torch::kLong).cumsum(0) - 1;
  Tensor shifts = at::zeros_like(cells);
  for (const int64_t column : bounds_->overlapping_columns()) {
    const Tensor shift = image_shifts.select(1, column).index_select(0, rows);
    const Tensor duplicated = shift.nonzero().squeeze(1);
    rows = at::cat({rows, rows.index_select(0, duplicated)});
    shifts = at::cat({shifts, shifts.select_scatter(shift, 1, column).index_select(0, duplicated)});
  }
  return {rows, shifts};
}

// Each cell that has a second image corresponds to one bit of the image index.
ir::Value RealCodec::lower_image_sum(const ir::Value& cells,
                                     const std::function<ir::Value(const ir::Value&)>& score) const {
  const ir::Value shifts = compute_image_shifts(cells);
  std::vector<ir::Value> bit_values(cells.size(), 1.0);
  ir::Value image_count = 1.0;
  for (const int64_t column : bounds_->overlapping_columns())
    bit_values[column] = std::exchange(image_count, image_count * where(shifts[column], 2, 1));
  return emit_log_sum_loop(image_count, [&](const ir::Value& index) {
    return score(shifts * fmod(floor(index / ir::concat(bit_values)), 2));
  });
}

}  // namespace dgm
