#pragma once

// Conditional inference by likelihood weighting. Unlikely evidence reduces the effective sample size, so both
// functions sample until it is sufficient, and throw Error if that would exceed `max_samples`.

#include "dgm/montecarlo/estimate.h"

namespace dgm::montecarlo {

/// Estimates E[g(x) | `query`] under `model`.
Estimate expectation(const Model& model, const Query& query, const Function& g, const Options& options = {});

/// Unweighted samples `x` [n, features], with diagnostics of the weighted draws.
struct Sample {
  torch::Tensor x;
  int64_t draws = 0;                    ///< The number of weighted draws from which `x` was selected.
  double effective_draws = 0;           ///< The effective sample size of the weighted draws.
  std::optional<double> pareto_k = {};  ///< See Estimate::pareto_k.
};

/// Samples `n` rows from p(x | `query`) by rejection, without duplicating draws. Uses only `max_samples`,
/// `context` and `generator` from `options`.
Sample sample(const Model& model, const Query& query, int64_t n, const Options& options = {});

}  // namespace dgm::montecarlo
