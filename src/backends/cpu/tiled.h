#pragma once

// Implements the passes of FusedBackend on the CPU, with tiles of rows distributed among threads.

#include "backends/fused_backend.h"

namespace dgm::tiled {

Mapped forward(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
               bool needs_value, Recording* recording);

std::vector<torch::Tensor> backward(const LayerSequence& sequence, const torch::Tensor& x,
                                    const torch::Tensor& context, const Recording& recording,
                                    const Mapped& d_result, const std::vector<bool>& needs_gradient);

/// Each worker reuses one cache-resident tape.
ValueAndGradients compute_value_and_gradients(const LayerSequence& sequence, const torch::Tensor& x,
                                              const torch::Tensor& context, const torch::Tensor& d_log_det);

}  // namespace dgm::tiled
