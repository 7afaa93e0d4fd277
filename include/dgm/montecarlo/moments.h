#pragma once

#include <torch/types.h>

namespace dgm::montecarlo {

/// The running mean and covariance of a stream of vectors, in constant memory and float64. Sums are centered
/// on the mean, so a large offset loses no precision (Chan, Golub and LeVeque's pairwise update).
class Moments {
 public:
  /// Constructs an empty accumulator.
  Moments() = default;

  /// Computes the moments of `values`, of shape [n] or [n, width].
  explicit Moments(const torch::Tensor& values);

  /// Accumulates `values`, of shape [n] or [n, width].
  void add(const torch::Tensor& values) { merge(Moments(values)); }
  /// Accumulates the values summarised by `other`, which must have the same width.
  void merge(const Moments& other);

  /// Multiplies all accumulated values by `factor`.
  void scale(double factor);

  int64_t count() const { return count_; }

  /// Returns the mean [width]. Throws UsageError if `count()` is 0.
  torch::Tensor mean() const;
  /// Returns the sample covariance [width, width], which is NaN if `count()` is 1.
  torch::Tensor covariance() const;
  /// Returns the standard error of the mean [width], which is NaN if `count()` is 1.
  torch::Tensor std_error() const { return (covariance().diagonal() / count_).sqrt(); }

 private:
  int64_t count_ = 0;
  torch::Tensor mean_, scatter_;
};

}  // namespace dgm::montecarlo
