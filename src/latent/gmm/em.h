#pragma once

// EM iterations (Dempster, Laird and Rubin 1977) and their initialization. All parameters are float64.

#include "backends/backend.h"
#include "dgm/latent/gaussian_mixture.h"
#include "distributions/resolution.h"
#include "latent/gmm/categories.h"
#include "latent/gmm/gaussians.h"

namespace dgm {

inline bool is_diagonal(Covariance type) {
  return type == Covariance::kDiagonal || type == Covariance::kSpherical;
}

/// A batch of rows, split into real and categorical parts.
struct MixtureRows {
  torch::Tensor v;  ///< The context and the real features, with NaN for missing or absent values.
  Categories categories = {};

  MixtureRows select(const torch::Tensor& indices) const {
    return {v.index_select(0, indices), categories.select(indices)};
  }
};

/// Runs EM iterations on fixed rows, which it groups once by missing-value pattern.
class EmSolver {
 public:
  struct Iteration {
    Gaussians next;
    double log_prob;  ///< The weighted mean log-density before the iteration.
  };

  /// `weight` may be undefined. `components` is the approximate maximum count, which sets the block size.
  EmSolver(const MixtureRows& rows, const torch::Tensor& weight, Resolution resolution, int64_t components,
           bool diagonal, double rows_per_subject = 1);

  /// Runs one E-step and M-step. The M-step maximizes exactly subject to the covariance floor, so the
  /// likelihood never decreases unless a component is small enough to be regularized. Switches to float64
  /// once float32 is too imprecise. `reduce`, if set, adds the packed statistics of other rows to its
  /// argument.
  Iteration run_iteration(const Gaussians& gaussians, Covariance type,
                          const std::function<torch::Tensor(torch::Tensor)>& reduce = {});

  /// Returns the packed sufficient statistics, which are additive over row sets with the same `dtype`.
  torch::Tensor compute_statistics(const Gaussians& gaussians) const { return run_e_step(gaussians).pack(); }

  torch::Dtype dtype() const { return fused_.v.scalar_type(); }
  void promote_to_float64() { fused_.v = fused_.v.to(torch::kDouble); }

 private:
  struct Block {
    MissingBlock mask;
    MixtureRows rows;
    torch::Tensor row_weights;
  };

  /// Sufficient statistics, weighted by responsibility and normalized row weight.
  struct Statistics {
    torch::Tensor origins;        // [K, D]: the means, rounded to `dtype`; d = x - origins
    torch::Tensor mass;           // [K]
    torch::Tensor first_moment;   // [K, D]: Σ d
    torch::Tensor second_moment;  // Σ d dᵀ, with the shape of the whiteners
    double log_prob;
    torch::Tensor counts = {};  // [K, C]

    int64_t row_count = 0;
    double weight = 0;  // the total row weight, which normalizes the statistics

    /// Reads the `sums` of a mixture kernel.
    static Statistics from_sums(const Gaussians& gaussians, const torch::Tensor& sums, double log_prob,
                                const torch::Tensor& counts);
    void add(const Statistics& other);
    torch::Tensor pack() const;
    void unpack(const torch::Tensor& packed_stats);
  };

  Statistics compute_fused_stats(const Gaussians& gaussians, const MixtureRows& rows,
                                 const torch::Tensor& row_weights) const;
  Statistics compute_marginal_stats(const Gaussians& gaussians, const Block& block) const;
  /// For a block of several patterns.
  static Statistics compute_mixed_stats(const Gaussians& gaussians, const Block& block);
  Statistics run_e_step(const Gaussians& gaussians) const;

  /// Returns nullopt if `stats` is not finite, or too imprecise in float32.
  std::optional<Gaussians> run_m_step(const Statistics& stats, Covariance type) const;

  int64_t row_count_;
  double total_weight_, rows_per_subject_;
  Resolution resolution_;
  MixtureKernel kernel_;
  MixtureRows fused_;  // the rows that `kernel_` processes
  torch::Tensor fused_weights_;
  std::vector<Block> blocks_;  // the remaining rows
};

constexpr int kKmeansSteps = 4;

/// Initializes from a sample of `rows`: by k-means++ (Arthur and Vassilvitskii 2007), or from random rows.
Gaussians initialize_gaussians(const MixtureRows& rows, const torch::Tensor& weight,
                               const MixtureOptions& options, const Resolution& resolution,
                               const at::Generator& generator, int kmeans_steps = kKmeansSteps);

}  // namespace dgm
