#include "dgm/factorized/made.h"

#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_made_spec() {
  return {"made",
          "autoregressive model: each column given all earlier ones, real or categorical",
          {make_hidden_option({256, 256}), make_components_option(10), make_activation_option("relu")},
          [](const Variables& variables, const Options& options) {
            return std::make_shared<Made>(variables, Conditional::mixture(options.integer("components")),
                                          get_network_options(options));
          },
          {.categories = true, .evidence = true, .terms = true}};
}

}  // namespace dgm::models
