#pragma once

#include <torch/types.h>

#include <optional>
#include <span>
#include <vector>

#include "dgm/ir/layer_spec.h"

namespace dgm {

/// One pass through a staged network, on tensors [units, rows]. It caches the hidden units, so a sampler that
/// supplies inputs stage by stage computes each unit once.
class NetworkPass {
 public:
  /// A range of the stacked weight copies. With it, tensors are [count, units, rows].
  struct Copies {
    int64_t first, count;
  };

  /// `weights` starts with a weight and a bias for each layer. A mask is undefined for a dense layer.
  NetworkPass(const NetworkLayout& layout, std::span<const torch::Tensor> weights,
              std::span<const torch::Tensor> masks, std::optional<Copies> copies = {});

  /// Returns the outputs of stages [`begin`, `end`). `inputs` starts with the inputs of stages [0, `end`).
  torch::Tensor run_stages(const torch::Tensor& inputs, int begin, int end);

 private:
  torch::Tensor append_units(int layer, int first, const torch::Tensor& units);

  const NetworkLayout& layout_;
  std::span<const torch::Tensor> masks_;
  std::vector<torch::Tensor> weights_, biases_, hidden_;
};

}  // namespace dgm
