#include "spec_helpers.h"

namespace dgm::models {

/// Durkan, Bekasov, Murray and Papamakarios 2019, "Neural spline flows".
ModelSpec make_nsf_spec() {
  return make_flow_spec("nsf", "autoregressive rational-quadratic spline flow",
                        {make_transforms_option(5), make_hidden_option({128, 128}), make_bins_option(),
                         make_activation_option("silu")},
                        [](const LayerOptions& layer, const Options& options) {
                          return autoregressive(make_spline(options), layer);
                        });
}

}  // namespace dgm::models
