#pragma once

#include "dgm/core/model_interfaces.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {

/// The distribution N(0, I) over `features` values.
class StandardNormal : public Model, public Lowerable {
 public:
  explicit StandardNormal(int64_t features);

  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  bool lower_to_layers(LayerSequence& sequence) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override { return std::make_shared<StandardNormal>(features()); }

  std::shared_ptr<const LayerSpec> spec_;
};

}  // namespace dgm
