#pragma once

#include <torch/types.h>

namespace dgm {

/// The settings and state of AdamW with gradient clipping. Tensors at one index have the same dtype and
/// strides.
struct AdamwState {
  /// Weight decay applies to the first `matrix_count` of `trained`, which must not be empty.
  AdamwState(std::vector<torch::Tensor> trained, size_t matrix_count, double decay, double max_norm)
      : parameters(std::move(trained)),
        decayed_count(matrix_count),
        weight_decay(decay),
        clip_norm(max_norm) {
    for (const torch::Tensor& parameter : parameters) {
      first_moments.push_back(torch::zeros_like(parameter));
      second_moments.push_back(torch::zeros_like(parameter));
    }
    const torch::TensorOptions options = parameters.front().options();
    step_count = torch::zeros({}, options.dtype(torch::kFloat));
    learning_rate =
        torch::zeros({}, options.dtype(options.device().is_cpu() ? torch::kDouble : torch::kFloat));
    statistics = torch::zeros({3}, options.dtype(torch::kDouble));
  }

  std::vector<torch::Tensor> parameters, first_moments, second_moments;
  size_t decayed_count;
  double weight_decay, clip_norm;
  torch::Tensor learning_rate, step_count;
  torch::Tensor statistics;  ///< [attempted steps, skipped steps, loss sum of the applied steps]
};

}  // namespace dgm
