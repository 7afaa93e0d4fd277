#include "spec_helpers.h"

namespace dgm::models {

/// Rezende and Mohamed 2015, "Variational inference with normalizing flows".
ModelSpec make_radial_spec() {
  return add_categorical_support(
      {"radial",
       "a stack of radial maps",
       {make_transforms_option(64), make_context_hidden_option(), make_first_option("whiten")},
       [](const Variables& variables, const Options& options) {
         return make_flow(maps::Radial{static_cast<int>(options.integer("transforms"))}, variables, options);
       }});
}

}  // namespace dgm::models
