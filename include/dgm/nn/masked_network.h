#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dgm/core/module.h"
#include "dgm/ir/layer_spec.h"

namespace dgm {

/// The hidden layers of a network.
struct NetworkOptions {
  std::vector<int64_t> hidden = {128, 128};  ///< Layer widths. Empty for a linear network.
  Activation activation = Activation::kRelu;
};

/// Returns the activation names in the order of the Activation enumerators.
const std::vector<std::string>& get_activation_names();
/// Returns the activation called `name`. Throws UsageError if `name` is unknown.
Activation parse_activation(std::string_view name);

/// The weights of a network in which each output depends only on the inputs of its own and earlier stages:
/// MADE (Germain, Gregor, Murray and Larochelle 2015) with the hidden units sorted by degree. The last layer
/// is initialised to zero, so a flow layer is initially the identity.
class MaskedNetwork : public Module {
 public:
  /// Stage s has `inputs[s]` inputs and `outputs[s]` outputs. Each of the `copies` has independent weights.
  MaskedNetwork(const std::vector<int>& inputs, const std::vector<int>& outputs,
                const NetworkOptions& options, int copies = 1);

  const NetworkLayout& layout() const { return layout_; }

  /// Returns each layer's weight [copies × outputs, inputs] and bias. Masked weights are never read.
  const std::vector<torch::Tensor>& weights() const { return weights_; }

  /// Returns each layer's mask [outputs, inputs], or an undefined tensor for a dense layer.
  const std::vector<torch::Tensor>& masks() const { return masks_; }

 private:
  void add_layer(int layer, int copies);

  NetworkLayout layout_;
  std::vector<torch::Tensor> weights_;
  std::vector<torch::Tensor> masks_;
};

}  // namespace dgm
