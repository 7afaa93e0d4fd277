#pragma once

#include <functional>

#include "dgm/ir/layer_sequence.h"

namespace dgm {

/// Computes a kernel's backward pass so that it can itself be differentiated, by running `run_aten` on
/// `inputs` under autograd. Gradients are undefined where `needs_gradient` is false.
std::vector<torch::Tensor> run_differentiable_backward(
    const std::function<Mapped(const std::vector<torch::Tensor>&)>& run_aten,
    std::vector<torch::Tensor> inputs, const std::vector<torch::Tensor>& d_outputs,
    const std::vector<bool>& needs_gradient);

}  // namespace dgm
