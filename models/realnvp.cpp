#include "spec_helpers.h"

namespace dgm::models {

/// Dinh, Sohl-Dickstein and Bengio 2017, "Density estimation using Real NVP".
ModelSpec make_realnvp_spec() {
  return make_flow_spec(
      "realnvp", "affine coupling flow",
      {make_transforms_option(10), make_hidden_option({64, 64}), make_activation_option("relu")},
      [](const LayerOptions& layer, const Options& /*options*/) { return coupling(maps::Affine{}, layer); },
      /*shuffle=*/true);
}

}  // namespace dgm::models
