#pragma once

#include "backends/adamw_state.h"

namespace dgm::tiled {

/// Implements Backend::update_adamw in two parallel passes over all tensors, instead of one per tensor. The
/// result does not depend on the thread count.
void update_adamw(AdamwState& state, at::TensorList gradients, double loss);

}  // namespace dgm::tiled
