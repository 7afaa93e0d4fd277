#pragma once

#include "columns/weekly_cycles.h"

namespace dgm {

/// Applies the inferred `support` and `limits` of real columns. Unlike Bounds it transforms nothing, so the
/// model is fitted as it would be without them. N is a float64 matrix [rows, real columns], or an ir::Value.
class SoftBounds : public Module {
 public:
  /// `cycles` may be null. Without `uses_limits`, samples may extrapolate freely.
  SoftBounds(const std::vector<Column>& columns, const WeeklyCycles* cycles, bool uses_limits);

  /// Returns kViolationPenalty for each of `cells` that is outside its support, and otherwise 0.
  template <class N>
  N compute_penalties(const N& cells) const {
    return zeros_like(cells).masked_fill((cells < min_valid_) | (cells > max_valid_), kViolationPenalty);
  }

  /// Clamps warped samples to their limits, and reflects those outside the support into it.
  template <class N>
  N reflect(const N& samples) const {
    const N x = samples.clamp(min_limit_, max_limit_);
    return where(x < low_mirror_, 2 * low_mirror_ - x, where(x > high_mirror_, 2 * high_mirror_ - x, x));
  }

  template <class N>
  N clamp_to_support(const N& cells) const {
    return cells.clamp(low_, high_);
  }

 private:
  torch::Tensor low_, high_;                // the outermost grid points in the support
  torch::Tensor low_mirror_, high_mirror_;  // half a step further out, and warped
  torch::Tensor min_valid_, max_valid_;     // the support, widened by the rounding error of float32
  torch::Tensor min_limit_, max_limit_;
};

/// Returns the natural bounds and hard edges that the `sorted` values of `column` respect.
Range infer_support(const Column& column, std::span<const double> sorted);

/// Returns limits far outside the `sorted` values. They ignore the most extreme ones, and so disclose none.
Range infer_limits(std::span<const double> sorted);

/// Returns `value` rounded down to a multiple of the largest power of ten below `precision`.
double round_down(double value, double precision);

}  // namespace dgm
