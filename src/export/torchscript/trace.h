#pragma once

#include <torch/csrc/jit/api/module.h>

#include <functional>

namespace dgm::torchscript {

using Tensors = std::vector<torch::Tensor>;

/// The name of the module buffer that determines the dtype and device of the traced graphs.
constexpr const char* kReferenceBuffer = "like";

/// Traces `function` and adds it to `module` as the method `name`, with dynamic batch size, dtype and device.
/// Float32 tensors must be parameters or buffers of `module`; other tensors become constants that casts do
/// not affect. The two `examples` must have different row counts, to identify batch-dependent sizes.
void add_traced_method(torch::jit::Module& module, const std::string& name,
                       const std::function<torch::Tensor(const Tensors&)>& function,
                       const std::array<Tensors, 2>& examples);

}  // namespace dgm::torchscript
