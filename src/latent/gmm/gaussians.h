#pragma once

// Tensor operations for a mixture of K Gaussians over D features.

#include <torch/types.h>

#include <vector>

#include "backends/backend.h"

namespace dgm {
namespace ir {
class Value;
}

/// Returns the lower Cholesky factors of `matrices`. Throws Error if one is not positive definite.
torch::Tensor compute_cholesky(const torch::Tensor& matrices);

struct Gaussians {
  torch::Tensor log_weights;  ///< [K]
  torch::Tensor means;        ///< [K, D]

  /// Lower triangular W with W Σ Wᵀ = I: [K, D, D], or for diagonal covariances [K, D].
  torch::Tensor whiteners;

  torch::Tensor tables = {};      ///< [K, C], as in Categories; undefined without categorical features.
  torch::Tensor precisions = {};  ///< Wᵀ W; set only by `prepare_completion`.

  /// `covariances` is [K, D, D], or [K, D] if diagonal.
  static Gaussians from_covariances(const torch::Tensor& log_weights, const torch::Tensor& means,
                                    const torch::Tensor& covariances);

  int64_t components() const { return means.size(0); }
  int64_t features() const { return means.size(1); }
  bool is_diagonal() const { return whiteners.dim() == 2; }

  Gaussians to(const torch::TensorOptions& options) const;
  Gaussians to_dense() const;

  /// Returns a float64 copy with `precisions` set, as Completion requires.
  Gaussians prepare_completion() const;

  /// Returns the marginal of the first `count` features.
  Gaussians slice_leading_features(int64_t count) const;

  /// Returns the marginal of the features `indices`, in that order.
  Gaussians get_marginal(const torch::Tensor& indices) const;
  /// Returns W⁻¹, with the shape of `whiteners`.
  torch::Tensor compute_factors() const;
  torch::Tensor covariances() const;

  /// Returns log weight + log N(mean; mean, Σ), as [K].
  torch::Tensor get_log_factors() const;

  /// Returns log p(x, k) as [rows, K], with NaNs marginalized. Differentiable.
  torch::Tensor log_joint(const torch::Tensor& x) const;
  torch::Tensor log_prob(const torch::Tensor& x) const;

  /// Samples the trailing features from the components `choice` [rows], given the leading features
  /// `observed`. `noise` is [rows, trailing features].
  torch::Tensor sample_trailing_features(const torch::Tensor& observed, const torch::Tensor& choice,
                                         const torch::Tensor& noise) const;
  /// Lower `log_joint` and `sample_trailing_features` for one row. The parameters must be float64.
  ir::Value lower_log_joint(const ir::Value& x) const;
  ir::Value lower_draw(const ir::Value& observed, const ir::Value& choice, const ir::Value& noise) const;

  /// Returns `x` with NaNs replaced by their conditional means, given `responsibilities` [rows, K].
  torch::Tensor fill_means(const torch::Tensor& x, const torch::Tensor& responsibilities) const;
  /// Returns `x` with NaNs sampled from the components `choice` [rows, draws], shaped like `noise`.
  torch::Tensor fill_draws(const torch::Tensor& x, const torch::Tensor& choice,
                           const torch::Tensor& noise) const;
};

/// A block of n rows that each have m missing features.
struct MissingBlock {
  torch::Tensor rows;     ///< [n]
  torch::Tensor pattern;  ///< [n]: each row's index into `missing`.
  torch::Tensor missing;  ///< [patterns, m]

  /// The observed features if the block is one frequent pattern; otherwise undefined.
  torch::Tensor observed = {};

  int64_t missing_count() const { return missing.size(1); }
  /// Returns the missing features of each row, as [n, m].
  torch::Tensor missing_indices() const { return missing.index_select(0, pattern); }
};

/// Partitions the rows of `x` into blocks whose Completion over `components` fits in cache. With
/// `split_frequent`, each frequent pattern is one block of any size, to be scored by its marginal.
std::vector<MissingBlock> group_by_pattern(const torch::Tensor& x, int64_t components, bool diagonal,
                                           bool split_frequent);

/// Runs Backend::evaluate_incomplete_mixture on the float64 rows `x` of `block`. `gaussians` must come from
/// `prepare_completion`.
std::optional<IncompleteMixtureResult> evaluate_block(const Gaussians& gaussians, const torch::Tensor& x,
                                                      const MissingBlock& block,
                                                      const torch::Tensor& weight = {},
                                                      const torch::Tensor& log_offset = {});

/// Each component's conditional distribution of the missing features of `x` [n, D].
struct Completion {
  Completion(const Gaussians& gaussians, const torch::Tensor& x, const MissingBlock& block);

  torch::Tensor log_joint;   ///< [K, n], of the observed features.
  torch::Tensor deviation;   ///< [K, n, D]: E[x | k, observed] - mean.
  torch::Tensor covariance;  ///< [K, patterns, m, m], or [K, patterns, m] if diagonal.
};

}  // namespace dgm
