#pragma once

#include "dgm/nn/masked_network.h"

namespace dgm {

/// A multilayer perceptron that runs as one autograd node. Its last layer is initialized randomly.
class DenseNetwork : public MaskedNetwork {
 public:
  DenseNetwork(int64_t inputs, int64_t outputs, const NetworkOptions& options);

  /// Maps `x` [rows, inputs] to [rows, outputs], optionally with substitute `weights` of the same shapes.
  torch::Tensor forward(const torch::Tensor& x) const { return forward(x, weights()); }
  torch::Tensor forward(const torch::Tensor& x, const std::vector<torch::Tensor>& weights) const;

 private:
  std::shared_ptr<const LayerSpec> spec_;
};

}  // namespace dgm
