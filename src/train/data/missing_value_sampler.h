#pragma once

#include "dgm/latent/gaussian_mixture.h"
#include "dgm/train/dataset.h"

namespace dgm {

/// Returns whether `rows.x` is defined and contains a NaN.
bool has_missing_values(const Dataset& rows);

/// The E-step of Monte Carlo EM, for a model that cannot marginalise missing values. A Gaussian mixture
/// proposes them, and iterated sampling importance resampling (Andrieu, Lee and Vihola 2018) corrects towards
/// the model.
class MissingValueSampler {
 public:
  /// Fits the proposal to a sample of `rows`, which have the variables of `model`.
  MissingValueSampler(const Dataset& rows, const Model& model, uint64_t seed);

  /// Returns `rows` with each NaN drawn from the proposal. The draw's log-density is subtracted from
  /// `log_det`, so that a row's expected score is a lower bound on the log-density of its observed values.
  Dataset complete_rows(const Dataset& rows, const at::Generator& generator) const;

  /// Returns the Markov chain's next state after `state` [rows, features], which is a completion of `rows.x`.
  /// Its stationary distribution is that of `model`, conditional on the observed values.
  torch::Tensor resample(const Model& model, const Dataset& rows, const torch::Tensor& state,
                         const at::Generator& generator) const;

 private:
  /// Returns `draw_count` completions [rows, draw_count, features] of `rows.x`.
  torch::Tensor propose(const Dataset& rows, int64_t draw_count, const at::Generator& generator) const;
  /// Returns the indices of the incomplete `rows`, in blocks that bound the memory of `propose`.
  static std::vector<torch::Tensor> split_incomplete_rows(const Dataset& rows);

  std::shared_ptr<GaussianMixture> proposal_;
};

}  // namespace dgm
