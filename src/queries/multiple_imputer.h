#pragma once

#include "queries/model_views.h"

namespace dgm::queries {

/// Draws one of several imputations of a table, so that they differ by the uncertainty of the model too, as
/// Rubin's rules require.
///
/// The constructor draws an error of the model: for each column, a shift that is linear in the rest of the
/// row, and a change of scale. Their covariance is that of a regression on the training rows in which the
/// column was observed. Each row is then selected from a few of the model's draws, which are weighted by that
/// error.
class MultipleImputer {
 public:
  /// The model must have a calibration for its uncertainty to count.
  MultipleImputer(const ModelViews& views, at::Generator generator);

  TableModel::Imputation impute_rows(const torch::Tensor& x, const torch::Tensor& context) const;

 private:
  /// Returns the standardized features [rows, inputs] of `x`, with categories one-hot, followed by the
  /// context.
  torch::Tensor encode_inputs(const torch::Tensor& x, const torch::Tensor& context) const;
  /// Returns the regressors [rows, count] for `inputs`: a constant, and some random projections.
  torch::Tensor compute_regressors(const torch::Tensor& inputs) const;
  /// Returns the log-weights [rows, draws] of the error, for the completions `x` with `weights`.
  torch::Tensor compute_tilt(const torch::Tensor& x, const torch::Tensor& weights,
                             const torch::Tensor& context) const;

  const ModelViews* views_;
  at::Generator generator_;
  torch::Tensor means_, scales_;  // [inputs]
  torch::Tensor projection_;      // [inputs, regressors - 1]
  torch::Tensor shifts_;          // [regressors, inputs]; undefined without a calibration
  torch::Tensor curvatures_;      // [inputs]
};

}  // namespace dgm::queries
