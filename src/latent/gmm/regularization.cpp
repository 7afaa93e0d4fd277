#include "latent/gmm/regularization.h"

#include <algorithm>

#include "dgm/core/random.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Returns eigenvalues [K, count] and eigenvectors [K, D, count] of the symmetric `matrices`: all of them, or
/// for a large D the largest ones, by subspace iteration.
std::tuple<Tensor, Tensor> compute_leading_eigenpairs(const Tensor& matrices) {
  constexpr int64_t kMaxFactors = 64;
  constexpr int kIterations = 4;
  if (matrices.size(1) <= 3 * kMaxFactors) return at::linalg_eigh(matrices);
  Tensor basis = sample_noise({matrices.size(1), kMaxFactors}, matrices.options(), make_generator(0));
  for (int i = 0; i < kIterations; ++i) basis = std::get<0>(at::linalg_qr(matrices.matmul(basis)));
  const auto [values, vectors] = at::linalg_eigh(basis.mT().bmm(matrices.bmm(basis)));
  return {values, basis.bmm(vectors)};
}

}  // namespace

Tensor fit_factor_models(const Tensor& covariances, const Tensor& sizes, const Tensor& min_variance,
                         int iteration_count) {
  constexpr double kEdgeMargin = 1.2;
  constexpr double kPriorRows = 6;  // the weight of the mean unique fraction in each feature's estimate
  const Tensor aspect_ratio = covariances.size(1) / sizes;
  const Tensor edge = kEdgeMargin * (1 + aspect_ratio.sqrt()).square();
  const Tensor variances = at::maximum(covariances.diagonal(0, 1, 2), min_variance);
  Tensor unique_variances = variances;
  Tensor loadings;
  for (int i = 0; i < iteration_count; ++i) {
    const Tensor stddev = unique_variances.sqrt();
    const auto [values, vectors] =
        compute_leading_eigenpairs((covariances / stddev.unsqueeze(1)).div_(stddev.unsqueeze(2)));
    const Tensor is_factor = values > edge;
    loadings = stddev.unsqueeze(2) * vectors * ((values - 1).clamp_min(0) * is_factor).sqrt().unsqueeze(1);
    const Tensor degrees = (sizes - 1 - is_factor.sum(1, true)).clamp_min(1);
    const Tensor fractions = (1 - loadings.square().sum(2) / variances).clamp_min(0) * sizes / degrees;
    unique_variances = at::maximum(
        variances * (degrees * fractions + kPriorRows * fractions.mean(1, true)) / (degrees + kPriorRows),
        min_variance);
  }
  return unique_variances.diag_embed().baddbmm_(loadings, loadings.mT());
}

void pool_small_components(ComponentMoments& moments, double subject_count) {
  constexpr double kMinSubjects = 5;
  auto& [weights, means, covariances, counts] = moments;
  const Tensor is_small =
      weights < std::min(kMinSubjects / subject_count, 0.5 / static_cast<double>(weights.size(0)));
  if (!is_small.any().item<bool>()) return;
  const Tensor mean = (weights * means).sum(0, true);
  const Tensor deviations = means - mean;
  covariances =
      covariances.dim() == 2
          ? at::where(is_small, (weights * (covariances + deviations.square())).sum(0, true), covariances)
          : at::where(
                is_small.unsqueeze(2),
                (weights.unsqueeze(2) * covariances).sum(0, true) + (weights * deviations).t().mm(deviations),
                covariances);
  means = at::where(is_small, mean, means);
  if (counts.defined()) counts = at::where(is_small, weights * counts.sum(0, true), counts);
}

Tensor shrink_covariances(const Tensor& covariances, const Tensor& subject_counts,
                          const Tensor& min_variance) {
  const Tensor intensities = 1 - subject_counts / (3 * (covariances.size(1) + 1));
  const Tensor indices = (intensities > 0).nonzero().squeeze(1);
  if (indices.numel() == 0 || covariances.size(1) < 2) return covariances;
  const Tensor selected = covariances.index_select(0, indices);
  const Tensor targets =
      fit_factor_models(selected, subject_counts.index_select(0, indices).clamp_min(2).unsqueeze(1),
                        min_variance.index_select(0, indices), /*iteration_count=*/2);
  return covariances.index_copy(
      0, indices, selected.lerp(targets, intensities.index_select(0, indices).view({-1, 1, 1})));
}

}  // namespace dgm
