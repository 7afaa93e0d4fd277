#pragma once

#include <torch/types.h>

namespace dgm {

/// The parameters of one feature of a Standardize.
struct Marginal {
  double center = 0, scale = 1, knee, skew = 0;

  /// Returns the median of `column` as the center, and a quantile of the absolute deviations as the scale.
  static Marginal fit_quantiles(const torch::Tensor& column, double knee);
  /// Returns the best fit of all four parameters to `column`, or this one if the gain is insignificant.
  Marginal fit_johnson(const torch::Tensor& column) const;
};

}  // namespace dgm
