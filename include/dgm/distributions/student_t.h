#pragma once

#include "dgm/core/model.h"

namespace dgm {

/// Independent Student t features with learnable `degrees` [features] of freedom. Use it as the base of a
/// flow to add a location and a scale.
class StudentT : public Model {
 public:
  explicit StudentT(const torch::Tensor& degrees);

  torch::Tensor degrees() const { return log_degrees_.exp(); }
  int64_t noise_features() const override { return 2 * features(); }
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  torch::Tensor log_degrees_;
};

}  // namespace dgm
