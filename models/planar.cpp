#include "spec_helpers.h"

namespace dgm::models {

/// Rezende and Mohamed 2015, "Variational inference with normalizing flows".
/// The maps run from the data to the noise, so log_prob is closed-form and sampling needs root finding.
ModelSpec make_planar_spec() {
  return add_categorical_support(
      {"planar",
       "a stack of planar maps",
       {make_transforms_option(128),
        Option::choice("activation", "tanh", {"tanh", "leaky_relu"}, "each map's nonlinearity"),
        make_context_hidden_option(), make_first_option("whiten")},
       [](const Variables& variables, const Options& options) {
         const maps::Planar stack{.count = static_cast<int>(options.integer("transforms")),
                                  .leaky = options.choice("activation") == "leaky_relu"};
         return make_flow(stack, variables, options);
       }});
}

}  // namespace dgm::models
