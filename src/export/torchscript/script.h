#pragma once

#include <torch/csrc/jit/api/module.h>

#include "dgm/core/model.h"

namespace dgm::torchscript {

/// An exported model method, which maps rows [n, width] and their context to a tensor.
struct Method {
  std::string name;
  int64_t width;
  std::function<torch::Tensor(const Model&, const torch::Tensor& rows, const torch::Tensor& context)> call;
  /// Returns valid input rows for `call`, given samples `x` and the `noise` that generated them.
  std::function<torch::Tensor(const Model&, const torch::Tensor& x, const torch::Tensor& noise,
                              const torch::Tensor& context)>
      make_input;
};

/// Returns the exportable methods of `model`.
std::vector<Method> list_methods(const Model& model);

/// Returns `row_count` input rows for `method` and any context, sampled from noise scaled by `noise_scale`.
std::vector<torch::Tensor> make_example_inputs(const Model& model, const Method& method, int64_t row_count,
                                               double noise_scale, const at::Generator& generator);

/// Converts `model` to a standalone TorchScript module. `model` must be on the CPU, and is cast to float32.
torch::jit::Module build_script_module(Model& model);

}  // namespace dgm::torchscript
