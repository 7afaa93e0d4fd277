#pragma once

#include "dgm/bijections/bijection.h"
#include "dgm/distributions/model_wrapper.h"

namespace dgm {

/// The density of x = f(z), z ~ base: log p(x) = log p(z) + log |det df⁻¹(x)/dx|.
class Flow : public ModelWrapper, public Lowerable, public Encodable {
 public:
  /// `bijection` is f, and must have the feature count of `base`.
  Flow(const BijectionPtr& bijection, const std::shared_ptr<Model>& base);

  /// Uses a standard normal base.
  explicit Flow(const BijectionPtr& bijection);

  const BijectionPtr& bijection() const { return bijection_; }
  const std::shared_ptr<Model>& base() const { return base_; }

  ModelTraits get_traits() const override;
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  Model& get_wrapped() const override { return *base_; }
  int64_t get_latent_width() const override { return features(); }
  bool lower_to_layers(LayerSequence& sequence) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  torch::Tensor compute_score(const torch::Tensor& x, const torch::Tensor& context,
                              Scorer score) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  std::shared_ptr<Model> base_;
  BijectionPtr bijection_;
};

}  // namespace dgm
