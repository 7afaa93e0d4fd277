#include "columns/soft_bounds.h"

#include <numbers>

#include "core/tensors.h"

namespace dgm {
namespace {

/// Returns whether the first of the sorted values `x` are as dense from `edge` on as the next ones, where a
/// tail would be several times sparser. A long column is also compared over more values, which has less
/// sampling error.
bool is_dense_up_to(std::span<const double> x, double edge) {
  const auto is_within_ratio = [&](size_t count, double ratio) {
    return x[count] - edge < ratio * (x[2 * count] - x[count]);
  };
  const size_t count = std::min<size_t>(20, x.size() / 5);
  return count >= 10 && (is_within_ratio(count, 1.5) ||
                         (is_within_ratio(count, 3) && is_within_ratio(std::max(count, x.size() / 20), 1.5)));
}

/// Returns a lower bound that the ascending `x` respect, or -inf.
double infer_lower_bound(const Column& column, std::span<const double> x) {
  constexpr size_t kMinRows = 10;
  constexpr size_t kTailRows = 20;
  if (x.size() < kMinRows) return Range().low;
  const double min_value = x.front();
  // Fractions, percentages and angles. Negated, these are upper bounds. Any tail is near one of them by
  // chance, so all but the upper bounds of fractions and percentages require the values to be dense up to the
  // bound.
  const double tail_width = x[std::min(kMinRows, x.size() / 5)] - min_value;
  const bool is_number = !is_calendar(column.clock);
  for (const double bound :
       {0.0, -1.0, -std::numbers::pi, -2 * std::numbers::pi, -90.0, -100.0, -180.0, -360.0}) {
    if (!is_number || bound > min_value || min_value - bound > tail_width ||
        x.back() - min_value <= -bound / 4)
      continue;
    const bool is_fraction = x.back() <= 0 && (bound == -1 || bound == -100);
    if (bound == 0 || is_fraction || is_dense_up_to(x, bound)) return bound;
  }
  if (x.size() >= 10 * kTailRows) {
    const auto tie_count = static_cast<size_t>(std::ranges::upper_bound(x, min_value) - x.begin());
    const size_t count = std::max(kTailRows, std::min(tie_count, x.size() / 3));
    const double outer_width = x[count] - min_value;
    if (tie_count >= kMinRows && outer_width <= 2 * (x[2 * count] - x[count]) + column.grid.step &&
        2 * tie_count >= static_cast<size_t>(std::ranges::count(x, x[tie_count % x.size()])))
      return min_value;
    if (outer_width > 0 && is_dense_up_to(x, min_value)) {
      const double bound = round_down(min_value - outer_width / 8, outer_width / 8);
      return is_number && min_value >= 0 ? std::max(bound, 0.0) : bound;
    }
  }
  return is_number && min_value >= 0 ? 0 : Range().low;
}

}  // namespace

double round_down(double value, double precision) {
  const double exponent = std::floor(std::log10(precision));
  const double power = std::pow(10.0, std::abs(exponent));
  return exponent < 0 ? std::floor(value * power) / power : std::floor(value / power) * power;
}

SoftBounds::SoftBounds(const std::vector<Column>& columns, const WeeklyCycles* cycles, bool uses_limits) {
  const auto collect = [&](const auto& get_value) {
    return to_tensor(std::vector<double>(std::from_range, std::views::transform(columns, get_value)));
  };
  const torch::Tensor step = collect([](const Column& column) { return column.grid.step; });
  const torch::Tensor origin = collect([](const Column& column) { return column.grid.origin; });
  // Each side is the lower side of the columns times `sign`.
  const auto add_side = [&](const std::string& name, double Range::* side, double sign) {
    const torch::Tensor bound = collect([&](const Column& column) { return column.support.*side; });
    const torch::Tensor on_grid = origin + sign * (sign * (bound - origin) / step - 1e-6).ceil() * step;
    const torch::Tensor inner = at::where(step > 0, on_grid, bound);
    torch::Tensor mirror = inner - sign * step / 2;
    if (cycles != nullptr)
      mirror = at::where(mirror.isinf(), mirror, cycles->warp(mirror.unsqueeze(0)).value[0]);
    const torch::Tensor limit =
        collect([&](const Column& column) { return (uses_limits ? column.limits : Range()).*side; });
    return std::tuple(register_derived(name, inner), register_derived(name + "_mirror", mirror),
                      register_derived(name + "_valid", bound - sign * bound.abs() * 1e-7),
                      register_derived(name + "_limit", limit));
  };
  std::tie(low_, low_mirror_, min_valid_, min_limit_) = add_side("low", &Range::low, 1);
  std::tie(high_, high_mirror_, max_valid_, max_limit_) = add_side("high", &Range::high, -1);
}

Range infer_support(const Column& column, std::span<const double> sorted) {
  const std::vector<double> negated(std::from_range,
                                    sorted | std::views::reverse | std::views::transform(std::negate()));
  return {infer_lower_bound(column, sorted), 0 - infer_lower_bound(column, negated)};
}

Range infer_limits(std::span<const double> sorted) {
  const size_t ignored_count = std::min<size_t>(sorted.size() / 50, 4);
  const double low = sorted[ignored_count];
  const double high = sorted[sorted.size() - 1 - ignored_count];
  const double span = high - low;
  if (!(span > 0) || !std::isfinite(8 * span)) return {};
  return {round_down(low - 3 * span, span), -round_down(-high - 3 * span, span)};
}

}  // namespace dgm
