#pragma once

#include <functional>

#include "dgm/distributions/model_wrapper.h"
#include "dgm/factorized/made.h"

namespace dgm {

/// p(categoricals) p(reals | categoricals): extends a model of real features to mixed ones exactly. A small
/// Made models the categorical and gated features, which are the real model's context. `encode` maps only the
/// real model's features.
class Split : public ModelWrapper, public Lowerable, public Encodable {
 public:
  using Builder = std::function<std::shared_ptr<Model>(const Variables& real_variables)>;

  /// Returns a Split, or a single model if all features are of one kind. `builder` builds the real model.
  static std::shared_ptr<Model> of(const Variables& variables, const Builder& builder);

  Split(const Variables& variables, Builder builder);

  const Made& categorical_model() const { return *categorical_model_; }
  const Model& real_model() const { return *real_model_; }

  int64_t noise_features() const override {
    return categorical_model_->noise_features() + real_model_->noise_features();
  }
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;
  ModelTraits get_traits() const override {
    const ModelTraits real = real_model_->get_traits();
    return {.warmup_steps = real.warmup_steps, .graph_support = restrict_to_exact_type(real.graph_support)};
  }

 private:
  Model& get_wrapped() const override { return *real_model_; }
  int64_t get_latent_width() const override { return real_model_->latent_features() > 0 ? features() : 0; }
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  bool lower_to_terms(const torch::Tensor& x, const torch::Tensor& context,
                      std::vector<LayerTerm>& terms) const override;
  torch::Tensor compute_score(const torch::Tensor& x, const torch::Tensor& context,
                              Scorer score) const override;

  /// Returns the real model's context: `context`, then `codes` one-hot encoded.
  torch::Tensor make_context(const torch::Tensor& codes, const torch::Tensor& context) const;
  ir::Value make_context(const ir::Value& codes, const ir::Value& context) const;
  template <class N>
  N merge_features(const N& codes, const N& reals) const;

  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override {
    return std::make_shared<Split>(variables(), builder_);
  }

  Builder builder_;
  std::shared_ptr<Made> categorical_model_;
  std::shared_ptr<Model> real_model_;
  torch::Tensor categoricals_, reals_;
  torch::Tensor order_;  // maps the concatenated indices to feature order
};

}  // namespace dgm
