#include "dgm/latent/gaussian_mixture.h"
#include "dgm/train/trainer.h"
#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_gmm_spec() {
  return {"gmm",
          "mixture of Gaussians, with exact conditioning and imputation",
          {Option::auto_integer("components", MixtureOptions::kMaxComponents, "the number of Gaussians"),
           Option::choice("covariance", "full", {"full", "diagonal", "tied", "spherical", "low-rank"},
                          "the covariance type"),
           Option::auto_integer("restarts", 1000, "the number of EM initializations; auto is usually 3"),
           Option::choice("init", "kmeans++", {"kmeans++", "random"}, "the initialization of the means"),
           Option::choice("fit", "em", {"em", "gradient"}, "the training method")},
          [](const Variables& variables, const Options& options) {
            return std::make_shared<GaussianMixture>(
                variables, MixtureOptions{.components = options.integer("components"),
                                          .covariance = options.get_enum<Covariance>("covariance"),
                                          .restarts = options.integer("restarts"),
                                          .use_kmeans_init = options.choice("init") == "kmeans++",
                                          .use_gradients = options.choice("fit") == "gradient"});
          },
          GaussianMixture::kAbilities,
          &get_em_trainer()};
}

}  // namespace dgm::models
