#pragma once

#include <limits>

#include "dgm/montecarlo/estimate.h"
#include "dgm/montecarlo/moments.h"
#include "montecarlo/tail.h"

namespace dgm::montecarlo {

/// The minimum effective sample size for a reliable weighted estimate.
constexpr double kMinEffectiveDraws = 100;

enum class Estimator : std::uint8_t {
  kPlain,           ///< mean(w g)
  kSelfNormalized,  ///< mean(w g) / mean(w)
  kLogMean,         ///< log mean(w g)
};

/// The values g [n] and log-weights [n] of a chunk of draws. Undefined `log_weights` are treated as zeros.
struct Terms {
  torch::Tensor values;
  torch::Tensor log_weights = {};
};

/// Weighted Boyer-Moore majority vote. `minority_weight` estimates the weight of the values other than the
/// mode. It is nearly exact if one value has most of the weight, and about half of the total otherwise.
struct MajorityVote {
  double candidate = 0, margin = 0;
  double minority_weight = 0;

  void add(const torch::Tensor& values, const torch::Tensor& weights);
};

/// Accumulates the statistics of an Estimate. Weights are scaled by their running maximum to avoid overflow.
class EstimateAccumulator {
 public:
  /// Draws form independent groups of `group_size` consecutive rows.
  EstimateAccumulator(Estimator estimator, int64_t group_size)
      : estimator_(estimator), group_size_(group_size) {}

  void add(const Terms& terms);
  int64_t draw_count() const { return groups_.count() * group_size_; }
  Estimate compute_estimate() const;

 private:
  torch::Tensor rescale_weights(const torch::Tensor& log_weights);

  Estimator estimator_;
  int64_t group_size_;
  Moments groups_;  // moments of the group means of w (g - pivot) and w
  double log_scale_ = std::numeric_limits<double>::lowest();
  double squared_weights_ = 0;
  std::optional<double> pivot_;  // a typical g, subtracted to avoid cancellation in a ratio's variance
  // If self-normalised, votes on g with weight w, so zero-weight draws are not events. Otherwise votes on w g
  // with unit weights.
  MajorityVote vote_;
  double value_range_ = 0;
  ParetoTail tail_;
};

/// Returns the total draw count for the next convergence check, given that `draws` must increase by the
/// factor `growth`. Returns nullopt if `limit` is reached or is clearly insufficient.
std::optional<int64_t> compute_next_target(int64_t draws, double growth, int64_t limit);

/// Samples noise for `model` and accumulates `compute_terms(noise)` until the criteria in `options` are met.
Estimate run_estimator(Estimator estimator, const Model& model,
                       const std::function<Terms(const torch::Tensor& noise)>& compute_terms,
                       const Options& options);

}  // namespace dgm::montecarlo
