#include "spec_helpers.h"

namespace dgm::models {

/// Kingma et al. 2016, "Improved variational inference with inverse autoregressive flow".
ModelSpec make_iaf_spec() {
  return make_flow_spec(
      "iaf", "inverse autoregressive flow: affine maps conditioned on the noise",
      {make_transforms_option(10), make_hidden_option({64, 64}), make_activation_option("relu")},
      [](const LayerOptions& layer, const Options& /*options*/) {
        return inverted(autoregressive(maps::Affine{}, layer));
      });
}

}  // namespace dgm::models
