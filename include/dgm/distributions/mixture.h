#pragma once

#include <algorithm>

#include "dgm/core/model_interfaces.h"
#include "dgm/distributions/categorical.h"

namespace dgm {

/// p(x) = Σ_k π_k p_k(x), over any models of the same features, with learnable π = softmax(logits).
/// Samples have no gradient with respect to the logits.
class Mixture : public Model, public Lowerable {
 public:
  /// `logits` has one entry per component. If it is undefined, the initial weights are equal.
  explicit Mixture(std::vector<std::shared_ptr<Model>> components, const torch::Tensor& logits = {});

  const std::vector<std::shared_ptr<Model>>& components() const { return components_; }
  torch::Tensor weights() const { return choice_->probabilities(); }

  int64_t noise_features() const override;
  bool is_exact() const override { return std::ranges::all_of(components_, &Model::is_exact); }
  torch::Tensor training_score(const torch::Tensor& x, const torch::Tensor& context,
                               const TrainingStep& step) const override;
  ModelTraits get_traits() const override;

  /// Breaks symmetry by initializing each component on one quantile range of the highest-variance feature.
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  /// Returns log Σ_k π_k exp(score(component k)).
  torch::Tensor mix_scores(const std::function<torch::Tensor(const Model&)>& score,
                           const torch::TensorOptions& options) const;
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  std::vector<std::shared_ptr<Model>> components_;
  std::shared_ptr<Categorical> choice_;
};

}  // namespace dgm
