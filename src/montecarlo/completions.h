#pragma once

#include <functional>

#include "dgm/core/model.h"

namespace dgm::montecarlo {

/// A row starts with `min_draws`, a power of two. It gets more, up to the power of two `max_draws`, while its
/// effective sample size is below `min_effective_draws`.
struct DrawLimits {
  int64_t min_draws, max_draws;
  double min_effective_draws;
};

constexpr DrawLimits kImputationLimits = {.min_draws = 128, .max_draws = 8192, .min_effective_draws = 24};

/// Weighted completions of the rows with indices `rows`.
struct Completions {
  torch::Tensor rows;
  torch::Tensor x;                    ///< [rows, draws, features]
  torch::Tensor log_weight, weights;  ///< [rows, draws] in float64. `weights` sum to 1 in each row.

  /// Returns one draw [rows, features] of each row, selected with its weight by normal `noise` [rows].
  torch::Tensor select_draws(const torch::Tensor& noise) const;
};

/// Samples the NaNs of `x` [rows, features] from a Conditionable `model`, and calls `visit` on each block of
/// rows. A later call supersedes an earlier one for the same row. Returns the effective sample sizes [rows].
///
/// Without a `generator` all rows share Sobol points, so a row's result is independent of the other rows.
torch::Tensor draw_completions(const Model& model, const torch::Tensor& x, const torch::Tensor& context,
                               const DrawLimits& limits, const Generator& generator,
                               const std::function<void(const Completions&)>& visit);

}  // namespace dgm::montecarlo
