#pragma once

// Regularizes the M-step for components that have few independent rows.

#include <torch/types.h>

namespace dgm {

/// The result of an M-step, before its covariances are factorized.
struct ComponentMoments {
  torch::Tensor weights;      ///< [K, 1]
  torch::Tensor means;        ///< [K, D]
  torch::Tensor covariances;  ///< [K, D, D], or [K, D] if diagonal.
  torch::Tensor counts;       ///< [K, C], or undefined.
};

/// Gives each component with only a handful of the `subject_count` subjects the moments of all rows, so that
/// it cannot reproduce those subjects.
void pool_small_components(ComponentMoments& moments, double subject_count);

/// Shrinks each of `covariances` [K, D, D] towards a factor model, by how far its entry of `subject_counts`
/// [K] is below 3 (D + 1). `min_variance` [K, D] is the variance floor.
torch::Tensor shrink_covariances(const torch::Tensor& covariances, const torch::Tensor& subject_counts,
                                 const torch::Tensor& min_variance);

/// Returns a low-rank plus diagonal estimate of `covariances` [K, D, D], each from `sizes` [K, 1] rows. A
/// factor is kept if its eigenvalue, in units of the unique variances, is clearly above the Marchenko-Pastur
/// edge of pure noise.
torch::Tensor fit_factor_models(const torch::Tensor& covariances, const torch::Tensor& sizes,
                                const torch::Tensor& min_variance, int iteration_count);

}  // namespace dgm
