#pragma once

#include <torch/types.h>

namespace dgm::queries {

/// A cheap estimate of one column's quantiles given the others: a linear regression of their normal scores,
/// with the empirical distribution of its residuals.
class CopulaRegression {
 public:
  /// Fits column `target` of `samples` [count, columns] on the CPU, in the rows where it is not NaN.
  CopulaRegression(const torch::Tensor& samples, int64_t target, const torch::Tensor& levels);

  /// Returns the quantiles [rows, levels] of the target in `x` [rows, columns], which may have NaNs.
  torch::Tensor predict_quantiles(const torch::Tensor& x) const;

 private:
  /// Returns the normal scores [columns, rows] of `x`, and 0 for NaN.
  torch::Tensor compute_normal_scores(const torch::Tensor& x) const;

  torch::Tensor columns_;         // the indices of the predictors
  torch::Tensor sorted_columns_;  // [predictors, count]
  torch::Tensor sorted_target_, coefficients_, residuals_;
};

}  // namespace dgm::queries
