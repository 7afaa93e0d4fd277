#pragma once

// Tensor versions of the formulas, for use outside the back ends.

#include <torch/types.h>

#include "dgm/ir/layer_spec.h"

namespace dgm {

/// Converts the network output `raw` to a softly bounded log-scale.
torch::Tensor to_log_scale(const torch::Tensor& raw);
inline torch::Tensor to_scale(const torch::Tensor& raw) { return to_log_scale(raw).exp(); }

/// Applies a parameterless `map` to `x`, and returns a log-derivative per element.
BasicMapped<torch::Tensor> map_elements(const Map& map, Direction direction, const torch::Tensor& x);

/// Returns the log-density of `x` [features, rows], given `raw` [features, parameters, rows or 1].
torch::Tensor compute_log_density(const Score& score, const torch::Tensor& raw, const torch::Tensor& x);

}  // namespace dgm
