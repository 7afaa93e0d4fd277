#pragma once

#include <torch/types.h>

#include <string_view>

#include "core/autocast.h"

namespace dgm {

/// Validates the arguments of a public method, and converts them to matrices with equal row counts in the
/// module's dtype and device. Disables autocast within its scope.
class Rows {
 public:
  /// `values` is [..., width] and `raw_context` is [..., context_width]; their leading dimensions broadcast.
  Rows(std::string_view name, const torch::Tensor& values, int64_t width, const torch::Tensor& raw_context,
       int64_t context_width, const torch::TensorOptions& options);

  /// Reshapes the first dimension of `result` to the caller's leading dimensions.
  torch::Tensor unflatten(const torch::Tensor& result) const;

  torch::Tensor x;
  torch::Tensor context;  ///< Undefined for an unconditional module.

 private:
  NoAutocastGuard no_autocast_;
  at::DimVector leading_;
};

}  // namespace dgm
