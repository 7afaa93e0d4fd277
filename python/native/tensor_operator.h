#pragma once

#include "dgm/core/model.h"

namespace dgm::python {

/// Returns the key by which the operator `_dgm::log_prob` finds `model` while that exists. The dispatcher
/// converts the operator's tensors, so the extension needs no link to LibTorch's Python library.
int64_t register_model(const std::shared_ptr<const Model>& model);

}  // namespace dgm::python
