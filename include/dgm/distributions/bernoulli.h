#pragma once

#include "dgm/core/model.h"

namespace dgm {

/// Independent binary features with P(1) = sigmoid(`logits`). `logits` [features] is learnable.
class Bernoulli : public Model {
 public:
  explicit Bernoulli(const torch::Tensor& logits);

  torch::Tensor probabilities() const { return logits_.sigmoid(); }
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  torch::Tensor logits_;
};

}  // namespace dgm
