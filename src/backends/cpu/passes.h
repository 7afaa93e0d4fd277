#pragma once

// Tensor wrappers for the SIMD kernels outside LayerSequence.

#include "backends/backend.h"

namespace dgm::tiled {

/// Implements Backend::apply_affine on one thread and without gradients, since BLAS is slow for few outputs.
/// `x` must not be empty.
torch::Tensor apply_affine(const torch::Tensor& bias, const torch::Tensor& weight, const torch::Tensor& x,
                           std::optional<Activation> activation);

/// Returns categories [batch, rows] in the dtype of `logits` [batch, categories, rows] and `uniform`.
torch::Tensor sample_categories(const torch::Tensor& logits, const torch::Tensor& uniform);

/// Implements Backend::sum_embeddings without gradients. All arguments must be contiguous.
torch::Tensor sum_embeddings(const torch::Tensor& table, const torch::Tensor& indices,
                             const torch::Tensor& weights);

/// Returns the gradient of a table of `table_rows` rows, given the gradient `d_sums` of `sum_embeddings`.
torch::Tensor compute_table_gradient(const torch::Tensor& d_sums, const torch::Tensor& indices,
                                     const torch::Tensor& weights, int64_t table_rows);

/// Draws a bit for each probability in `probs`, starting at index `first` of the random stream `seed`.
torch::Tensor binarize(const torch::Tensor& probs, uint64_t seed, int64_t first);

/// Runs simd::standardize_columns on float64 `x`, without gradients. Only the inverse has a `log_det`.
Mapped standardize_columns(Direction direction, const torch::Tensor& parameters, const torch::Tensor& x);

/// The MixtureKernel of the CPU back end.
std::pair<torch::Tensor, torch::Tensor> evaluate_mixture(const torch::Tensor& log_factors,
                                                         const torch::Tensor& means,
                                                         const torch::Tensor& whiteners,
                                                         const torch::Tensor& x, MixtureResult result_kind,
                                                         const torch::Tensor& weight,
                                                         const torch::Tensor& log_offset);

/// Implements Backend::evaluate_incomplete_mixture on one thread.
IncompleteMixtureResult evaluate_incomplete_mixture(const IncompleteMixtureInput& input);

}  // namespace dgm::tiled
