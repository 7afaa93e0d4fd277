#pragma once

#include <functional>

#include "dgm/core/random.h"

namespace dgm::montecarlo {

/// The distributions q(x) exp(t × log_ratio(x)) for t from 0 to 1, in each of several independent groups.
/// Arguments are [groups, particles, ...].
struct TemperedPath {
  /// Returns new draws [groups, particles, features] from q.
  std::function<torch::Tensor()> sample_initial;
  /// Returns log q(x) and log_ratio(x), as float64 [groups, particles, 2].
  std::function<torch::Tensor(const torch::Tensor& x)> score;
};

/// Returns unweighted particles [groups, particles, features] of the last distribution of `path`, by
/// sequential Monte Carlo with adaptive tempering (Del Moral, Doucet and Jasra 2006).
torch::Tensor run_smc(const TemperedPath& path, const at::Generator& generator);

}  // namespace dgm::montecarlo
