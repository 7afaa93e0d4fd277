#pragma once

#include <torch/types.h>

namespace dgm {

/// The location, scale and variance floor of each column, in the column's units.
struct Resolution {
  /// The smallest variance that float64 resolves in a covariance matrix, relative to its diagonal.
  static constexpr double kMinRelativeVariance = 1e-12;

  /// The relative variance floor of a component that collapses on a point mass or on too few rows.
  static constexpr double kCollapsedVariance = 1e-6;

  /// The first `context` columns of `x` are context. Binary ones are indicators, without rounding variance.
  Resolution(const torch::Tensor& x, int64_t context);

  torch::Tensor center, scale;
  torch::Tensor rounding_variance;  ///< step² / 12, or 0.
  torch::Tensor min_variance;
};

}  // namespace dgm
