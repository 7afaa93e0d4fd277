#pragma once

#include <c10/util/FunctionRef.h>

#include "dgm/core/model_interfaces.h"

namespace dgm {

/// The base class of a model that wraps another. By default it forwards each virtual method to the wrapped
/// model.
class ModelWrapper : public Model {
 public:
  int64_t noise_features() const override { return get_wrapped().noise_features(); }
  bool is_exact() const override { return get_wrapped().is_exact(); }
  /// Forwards the warm-up alone, since a transform may invalidate the other traits.
  ModelTraits get_traits() const override {
    return {.warmup_steps = get_wrapped().get_traits().warmup_steps};
  }
  torch::Tensor training_score(const torch::Tensor& x, const torch::Tensor& context,
                               const TrainingStep& step) const override;
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override {
    get_wrapped().initialize(x, context);
  }

 protected:
  /// Returns the `log_prob` or the `training_score` of the wrapped model, for its own `x` and `context`.
  using Scorer = c10::function_ref<torch::Tensor(const torch::Tensor& x, const torch::Tensor& context)>;

  using Model::Model;

  virtual Model& get_wrapped() const = 0;

  /// Returns the scores [rows] of `x` in terms of `score`. It defines both `log_prob` and `training_score`.
  virtual torch::Tensor compute_score(const torch::Tensor& x, const torch::Tensor& context,
                                      Scorer score) const {
    return score(x, context).to(x.dtype());
  }

  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
};

}  // namespace dgm
