#include "dgm/latent/dlgm.h"

#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_dlgm_spec() {
  const DlgmOptions defaults;
  return {"dlgm",
          "deep latent Gaussian model (a variational autoencoder), for images and wide tables",
          {Option::auto_integer("latent", 10'000, "the width of z; auto is the column count, up to 50"),
           make_hidden_option(defaults.network.hidden), make_activation_option("silu"),
           Option::choice("likelihood", "auto", {"auto", "gaussian", "bernoulli"},
                          "the likelihood of numeric columns; auto is bernoulli for grayscale images"),
           Option::integer("rank", defaults.rank, 0, 1024,
                           "the rank of the Gaussian likelihood's low-rank covariance term"),
           Option::choice("posterior", "diagonal", {"diagonal", "planar", "iaf"}, "the variational family"),
           Option::integer("transforms", defaults.transforms, 1, 1000, "layers of a planar or iaf posterior"),
           Option::integer("importance_samples", defaults.importance_samples, 1, 10'000,
                           "samples of z per training row; 1 is the ELBO"),
           Option::integer("warmup", defaults.warmup, 0, 1'000'000'000, "steps of KL annealing"),
           Option::integer("eval_samples", defaults.eval_samples, 1, Dlgm::kMaxSamples,
                           "importance samples per scored row")},
          [](Variables variables, const Options& options) {
            if (options.choice("likelihood") == "bernoulli")
              variables.categories.assign(variables.features, 2);
            return std::make_shared<Dlgm>(
                std::move(variables), DlgmOptions{.latent = options.integer("latent"),
                                                  .network = get_network_options(options),
                                                  .rank = options.integer("rank"),
                                                  .posterior = options.get_enum<Posterior>("posterior"),
                                                  .transforms = options.integer("transforms"),
                                                  .importance_samples = options.integer("importance_samples"),
                                                  .warmup = options.integer("warmup"),
                                                  .eval_samples = options.integer("eval_samples")});
          },
          {.categories = true, .levels = true}};
}

}  // namespace dgm::models
