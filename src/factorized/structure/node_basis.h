#pragma once

#include <torch/types.h>

namespace dgm {

/// Functions of one node's value, as columns of a matrix with a row for each data row. They have mean 0 and
/// an identity covariance, and are 0 where the value is missing.
struct NodeBasis {
  torch::Tensor columns;
  int64_t target_count;  ///< The number of leading columns that the node's parents must predict.

  /// Builds about `size` columns from a categorical feature `codes` and a real feature `values`, either of
  /// which may be undefined. All tensors are float64 vectors on the CPU, and `weights` sum to 1. The columns
  /// are multiplied by the square roots of those.
  static NodeBasis make(const torch::Tensor& codes, const torch::Tensor& values, const torch::Tensor& weights,
                        int64_t size);
};

}  // namespace dgm
