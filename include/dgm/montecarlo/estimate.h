#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "dgm/core/model.h"

namespace dgm::montecarlo {

/// The sampling scheme. Standard errors use independent groups of draws, so they are valid for each scheme.
enum class Draws : std::uint8_t {
  kIndependent,
  kAntithetic,  ///< Pairs z and -z.
  kSobol,       ///< At least 64 independently scrambled blocks of Sobol points.
};

/// Sampling options and stopping criteria of the estimators.
struct Options {
  /// The draw count, rounded up to complete groups. If `tolerance` is set, sampling instead continues until
  /// the standard error is at most `tolerance`.
  int64_t samples = 100'000;
  std::optional<double> tolerance = {};

  /// Weighted sampling continues until the effective sample size reaches this value.
  double min_effective_samples = 0;

  /// The maximum draw count for meeting `tolerance` and `min_effective_samples`.
  int64_t max_samples = 100'000'000;

  Draws draws = Draws::kIndependent;
  torch::Tensor context = {};  ///< One context row, for a conditional model.
  Generator generator = {};
};

/// A Monte Carlo estimate with its standard error and diagnostics.
struct Estimate {
  /// The minimum `events` for the variance estimate to be reliable enough to stop at `Options::tolerance`.
  static constexpr int64_t kMinEvents = 20;

  double value = 0;

  /// Always positive: if all groups of draws agree, it is the change that one differing draw would cause. If
  /// all draws are equal it is 1 / `samples`, and other values have probability below 3 / `samples` at 95%
  /// confidence.
  double std_error = 0;

  int64_t samples = 0;
  double effective_samples = 0;  ///< (Σw)² / Σw²
  int64_t events = 0;            ///< Approximate effective count of draws that differ from the mode.

  /// The Pareto shape of the weights' upper tail, unset for constant weights. Above 0.7 the proposal's tails
  /// are too light, and `value` and `std_error` are unreliable. Vehtari et al., "Pareto smoothed importance
  /// sampling".
  std::optional<double> pareto_k;

  /// False if `tolerance` or `min_effective_samples` could not be met within `max_samples`.
  bool converged = true;
};

/// Maps `x` [n, features] to [n]. Called on one chunk of draws at a time, with gradients disabled.
using Function = std::function<torch::Tensor(const torch::Tensor& x)>;

/// Estimates E[g(x)] under `model`. Throws Error, with their count, if `g` returns non-finite values.
Estimate expectation(const Model& model, const Function& g, const Options& options = {});

/// Estimates ∫ g(x) p(x) dx without bias by importance sampling from `proposal`, where p = exp(`log_p`). The
/// diagnostics use w |g| as the weights.
Estimate importance(const Model& proposal, const Function& log_p, const Function& g,
                    const Options& options = {});

/// Estimates ∫ g(x) p(x) dx / ∫ p(x) dx with draws from `proposal`. `log_p` may be unnormalised.
Estimate self_normalized(const Model& proposal, const Function& log_p, const Function& g,
                         const Options& options = {});

/// Estimates log ∫ exp(log_p(x)) dx with draws from `proposal`.
Estimate log_normalizer(const Model& proposal, const Function& log_p, const Options& options = {});

}  // namespace dgm::montecarlo
