#include "spec_helpers.h"

namespace dgm::models {

/// Papamakarios, Pavlakou and Murray 2017, "Masked autoregressive flow for density estimation".
ModelSpec make_maf_spec() {
  return make_flow_spec(
      "maf", "masked autoregressive flow: affine maps conditioned on the data",
      {make_transforms_option(10), make_hidden_option({64, 64}), make_activation_option("relu")},
      [](const LayerOptions& layer, const Options& /*options*/) {
        return autoregressive(maps::Affine{}, layer);
      });
}

}  // namespace dgm::models
