#pragma once

#include <span>

namespace dgm {

using Values = std::span<const double>;

/// Evaluates a model on one row, with its own scratch memory. Evaluator validates the sizes.
class RowKernel {
 public:
  virtual ~RowKernel() = default;
  /// Returns log p(`x` | `context`).
  virtual double log_prob(Values x, Values context) = 0;
  /// Maps `noise` to a sample in `x`.
  virtual void from_noise(Values noise, Values context, std::span<double> x) = 0;
};

/// Evaluates one direction of a bijection on one row.
class RowMap {
 public:
  virtual ~RowMap() = default;
  /// Maps `x` to `y`, and returns the log-determinant.
  virtual double run(Values x, Values context, std::span<double> y) = 0;
};

}  // namespace dgm
