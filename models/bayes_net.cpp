#include "dgm/factorized/bayes_net.h"

#include "dgm/train/trainer.h"
#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_bayes_net_spec() {
  return {"bayes-net",
          "Bayesian network: each column given its parents in a graph, real or categorical",
          {Option::choice("conditional", "mixture", {"mixture", "spline", "linear"},
                          "the density of a real column given its parents"),
           make_hidden_option({32, 32}), make_components_option(10), make_bins_option(),
           make_activation_option("silu")},
          [](const Variables& variables, const Options& options) {
            const std::string& kind = options.choice("conditional");
            const Conditional real = kind == "mixture"  ? Conditional::mixture(options.integer("components"))
                                     : kind == "spline" ? Conditional::spline(options.integer("bins"))
                                                        : Conditional::linear();
            return std::make_shared<BayesNet>(variables, real, get_network_options(options));
          },
          {.categories = true, .evidence = true, .terms = true, .graph = true},
          &get_closed_form_trainer()};
}

}  // namespace dgm::models
