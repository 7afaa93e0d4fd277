#pragma once

// The transforms of real columns. N is a tensor or an ir::Value, with an entry for each column.

#include <cmath>
#include <utility>

#include "dgm/ir/maps.h"

namespace dgm::column_formulas {

#include "ir/formulas/shape-inl.h"

/// The range of a bounded column. The mapped interval begins at `start`; `width` is its length, or the scale
/// of the softplus if `high` is infinite.
template <class N>
struct Interval {
  N low, high;
  N min_value, max_value;  ///< `low` and `high`, or their float32 roundings if those lie further out.
  N period, overlap;       ///< 0 unless the column is periodic.
  N start, width;

  N wrap(const N& x) const {
    return where((period > 0) & ((x < low) | (x >= high)),
                 x - period * floor((x - low) / where(period > 0, period, 1)), x);
  }

  N is_out_of_range(const N& x) const { return (period == 0) & ((x < min_value) | (x > max_value)); }

  BasicMapped<N> unconstrain(const N& x) const {
    constexpr double kMargin = 1e-4;  // a value on a bound is scored this far inside it
    const N fraction = (x - start) / width;
    const N u = where(fraction <= 0, kMargin, where(isfinite(high) & (fraction >= 1), 1 - kMargin, fraction));
    const BasicMapped<N> logit = map_elements(maps::Sigmoid{}, Direction::kInverse, u);
    const BasicMapped<N> soft = map_elements(maps::Softplus{}, Direction::kInverse, u);
    return {where(isfinite(high), logit.value, soft.value),
            where(isfinite(high), logit.log_det, soft.log_det) - log(width)};
  }

  N constrain(const N& y) const {
    return wrap(start + width * where(isfinite(high),
                                      map_elements(maps::Sigmoid{}, Direction::kForward, y).value,
                                      map_elements(maps::Softplus{}, Direction::kForward, y).value));
  }

  N clamp_to_range(const N& x) const {
    const N wrapped = wrap(x);
    return where(wrapped < low, low, where(wrapped > high, high, wrapped));
  }

  /// Returns the distance from a wrapped x to the wrap-around point.
  N compute_wrap_distance(const N& x) const { return where(x - low < high - x, x - low, high - x); }

  /// Returns the shift from a wrapped x to its second periodic image, or 0 if it has none.
  N compute_image_shift(const N& x) const {
    return where((overlap > 0) & (compute_wrap_distance(x) < low - start),
                 where(x - low < high - x, period, -period), 0);
  }
};

using std::isfinite;
inline double where(bool condition, double a, double b) { return condition ? a : b; }

/// Returns the grid point nearest to x, or x if `step` is 0. `step` and `origin` are in units of 1 / `unit`.
template <class N>
N round_to_grid(const N& x, const N& step, const N& origin, const N& unit) {
  const N ticks = round((x * unit - origin) / step);
  return where(isfinite(ticks), (origin + ticks * step) / unit, x);
}

}  // namespace dgm::column_formulas
