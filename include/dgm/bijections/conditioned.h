#pragma once

#include <cstdint>

#include "dgm/bijections/layer.h"

namespace dgm {

/// The inputs of each feature's map parameters, besides the context.
enum class Conditioner : std::uint8_t {
  kAutoregressive,  ///< The preceding features.
  kCoupling,        ///< The first half of the features, which pass through unchanged.
  kElementwise,     ///< No features.
};

/// y_i = map(x_i; θ_i), where a network computes θ_i. The Jacobian is triangular, so its determinant is the
/// product of the maps' slopes. Either direction takes one pass through the network.
class Conditioned : public Layer {
 public:
  Conditioned(Conditioner conditioner, const Map& map, LayerOptions options);

  std::shared_ptr<Module> rebuild() const override;

 private:
  Conditioner conditioner_;
  Map map_;
  LayerOptions options_;
};

/// Returns an autoregressive layer of `map` (Papamakarios, Pavlakou and Murray 2017; Kingma et al. 2016).
inline BijectionPtr autoregressive(const Map& map, LayerOptions options) {
  return std::make_shared<Conditioned>(Conditioner::kAutoregressive, map, std::move(options));
}

/// Returns a coupling layer of `map` (Dinh, Sohl-Dickstein and Bengio 2017).
inline BijectionPtr coupling(const Map& map, LayerOptions options) {
  return std::make_shared<Conditioned>(Conditioner::kCoupling, map, std::move(options));
}

/// Returns an elementwise layer of `map`. Without context, its parameters are learned directly.
inline BijectionPtr elementwise(const Map& map, LayerOptions options) {
  return std::make_shared<Conditioned>(Conditioner::kElementwise, map, std::move(options));
}

}  // namespace dgm
