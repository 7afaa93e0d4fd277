#pragma once

#include <torch/types.h>

#include <functional>

namespace dgm::montecarlo {

/// Batched importance sampling: returns log((1/T) Σ_t w_t) per row, where T = `draws`. `log_weights(count)`
/// returns the next log-weights [rows, count] or their partial log-sums, with `count` <= `chunk`, so memory
/// is independent of T. The result is differentiable, and its expectation is a lower bound that tightens with
/// T (Burda, Grosse and Salakhutdinov 2016).
torch::Tensor log_mean_weight(int64_t draws, int64_t chunk,
                              const std::function<torch::Tensor(int64_t count)>& log_weights);

}  // namespace dgm::montecarlo
