#include "spec_helpers.h"

namespace dgm::models {

/// Durkan, Bekasov, Murray and Papamakarios 2019, "Neural spline flows".
ModelSpec make_nsf_coupling_spec() {
  return make_flow_spec(
      "nsf-coupling", "spline coupling flow",
      {make_transforms_option(8), make_hidden_option({128, 128}), make_bins_option(),
       make_activation_option("silu")},
      [](const LayerOptions& layer, const Options& options) { return coupling(make_spline(options), layer); },
      /*shuffle=*/true);
}

}  // namespace dgm::models
