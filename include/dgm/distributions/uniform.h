#pragma once

#include "dgm/core/model.h"

namespace dgm {

/// The uniform distribution on the fixed box from `low` to `high`, each [features].
class Uniform : public Model {
 public:
  Uniform(const torch::Tensor& low, const torch::Tensor& high);
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  torch::Tensor low_, high_;
};

}  // namespace dgm
