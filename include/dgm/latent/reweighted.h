#pragma once

#include "dgm/distributions/model_wrapper.h"
#include "dgm/latent/gaussian_mixture.h"

namespace dgm {

/// Conditions any model on evidence by importance sampling. The proposal is a Gaussian mixture fitted to the
/// model's samples. If it fits poorly and few features are observed, model samples near the evidence are used
/// instead. Further training of the shared model keeps estimates consistent, but raises their variance.
class Reweighted : public ModelWrapper, public Conditionable {
 public:
  /// `contexts` [rows, context] are representative contexts, required if `model` is conditional.
  Reweighted(const std::shared_ptr<Model>& model, const torch::Tensor& contexts);

  int64_t noise_features() const override {
    return std::max(model_->noise_features(), proposal_->noise_features());
  }
  ModelTraits get_traits() const override;

 private:
  Model& get_wrapped() const override { return *model_; }
  void fit_proposal(const torch::Tensor& contexts);
  /// Returns log p(x) - log q(x | `evidence`), where `log_prob` is log p(x).
  torch::Tensor compute_log_weights(const torch::Tensor& x, const torch::Tensor& log_prob,
                                    const torch::Tensor& evidence, const torch::Tensor& context) const;

  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const override;
  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const override;

  std::shared_ptr<Model> model_;
  std::shared_ptr<GaussianMixture> proposal_;
  double divergence_ = 0;  // KL(model ‖ proposal), in nats
};

}  // namespace dgm
