#pragma once

#include <torch/utils.h>

#include "core/tensors.h"
#include "dgm/core/model.h"

namespace dgm {

/// Implements RowKernel with the tensor methods of a model.
class TensorKernel : public RowKernel {
 public:
  explicit TensorKernel(const Model& model) : model_(&model) {}

  double log_prob(Values x, Values context) override {
    const torch::NoGradGuard no_grad;
    return model_->log_prob(to_tensor(x), to_tensor(context.first(model_->context()))).item<double>();
  }
  void from_noise(Values noise, Values context, std::span<double> x) override {
    const torch::NoGradGuard no_grad;
    std::ranges::copy(
        to_vector(model_->from_noise(to_tensor(noise), to_tensor(context.first(model_->context())))),
        x.begin());
  }

 private:
  const Model* model_;
};

}  // namespace dgm
