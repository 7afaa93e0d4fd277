#pragma once

#include <torch/types.h>

namespace dgm::tiled {

/// Returns an uninitialized CPU vector of `count` elements with the dtype of `like`. Large buffers are
/// pooled, so that the OS does not unmap and zero their pages in every step.
torch::Tensor allocate_pooled(int64_t count, const torch::Tensor& like);

}  // namespace dgm::tiled
