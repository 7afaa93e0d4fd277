#pragma once

#include "dgm/bijections/bijection.h"
#include "dgm/nn/masked_network.h"

namespace dgm {

/// The sizes and conditioner network of a flow layer.
struct LayerOptions {
  int64_t features = 0;
  int64_t context = 0;
  NetworkOptions network = {};
};

/// One op of a LayerSequence: a map, and the network that computes its parameters.
class Layer : public LoweredBijection {
 public:
  bool lower(LayerSequence& sequence, Direction direction) const override;

  /// The output layer's weight and bias. If the network has no inputs, the bias holds the map's parameters.
  const torch::Tensor& output_weight() const { return network_->weights().end()[-2]; }
  const torch::Tensor& output_bias() const { return network_->weights().back(); }

 protected:
  using LoweredBijection::LoweredBijection;

  /// Returns the parameter count of `map` over `features` values. Throws if its options are out of range.
  static int count_parameters(const AnyMap& map, int64_t features);

  /// Stores `spec`. A non-null `network` is registered, and its layout replaces `spec.layout`.
  void set_spec(LayerSpec spec, const std::shared_ptr<MaskedNetwork>& network);

 private:
  std::shared_ptr<MaskedNetwork> network_;
  std::shared_ptr<const LayerSpec> spec_;
};

}  // namespace dgm
