#pragma once

#include "dgm/montecarlo/moments.h"

namespace dgm::montecarlo {

/// The running weighted mean of a stream, with the standard error of a ratio estimator. Both are invariant to
/// the scale of the weights.
class WeightedMean {
 public:
  /// Accumulates `values` [n] with `weights` [n], or equal weights if undefined. Skips values of weight 0.
  void add(const torch::Tensor& values, const torch::Tensor& weights);

  /// Returns the number of values with positive weight. The mean and standard error require at least one.
  int64_t get_count() const { return moments_.count(); }
  /// Returns the weighted mean, which is infinite or NaN if any value was.
  double get_mean() const;
  double get_std_error() const;

 private:
  Moments moments_;  // moments of (weight × value, weight)
  double non_finite_sum_ = 0;
};

}  // namespace dgm::montecarlo
