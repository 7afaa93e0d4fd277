#pragma once

#include <functional>
#include <optional>
#include <span>

#include "backends/adamw_state.h"
#include "dgm/core/model.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {

/// The log-determinants [rows], and a gradient for each parameter of a sequence that requires one.
struct ValueAndGradients {
  torch::Tensor log_det;
  std::vector<torch::Tensor> gradients;
};

/// The center, scale, knee and skew of a Standardize, each [features] in float64.
using StandardizeParameters = std::array<torch::Tensor, 4>;

enum class MixtureResult : std::uint8_t {
  kLogJoint,    ///< [rows, components]
  kLogProb,     ///< [rows]
  kStatistics,  ///< kLogProb, and EM's sufficient statistics in float64, in the layout of simd::Mixture.
};

/// Evaluates a Gaussian mixture on complete rows `x`, without gradients. The parameters have the dtype of
/// `x`. `weight` (kStatistics only) and `log_offset` (see simd::MixtureArrays) may be undefined.
using MixtureKernel = std::pair<torch::Tensor, torch::Tensor> (*)(
    const torch::Tensor& log_factors, const torch::Tensor& means, const torch::Tensor& whiteners,
    const torch::Tensor& x, MixtureResult result_kind, const torch::Tensor& weight,
    const torch::Tensor& log_offset);

/// A float64 mixture of K dense Gaussians, and n rows that each miss m of its features.
struct IncompleteMixtureInput {
  torch::Tensor log_factors, means, whiteners, precisions;
  torch::Tensor x;
  torch::Tensor pattern,
      missing;                    ///< [n] in ascending order, and the features [patterns, m] of each pattern.
  torch::Tensor weight = {};      ///< [n]. Undefined if no statistics are needed.
  torch::Tensor log_offset = {};  ///< [n, K], added to the log-joint. May be undefined.
};

struct IncompleteMixtureResult {
  torch::Tensor terms;  ///< [n, K]: the log-joint or, with statistics, the weighted responsibilities.
  torch::Tensor log_prob, sums;  ///< As for MixtureResult::kStatistics.
};

/// Runs the operations of models and trainers. This base class is the ATen back end: it uses only LibTorch's
/// operators, so it supports any device, tracing and higher derivatives. Subclasses override what they
/// accelerate.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns whether this back end can compute on `x`.
  virtual bool supports(const torch::Tensor& /*x*/) const { return true; }

  /// Maps `x` [rows, features] given `context` [rows, context], which may be undefined. Without `needs_value`
  /// only the log-determinant is valid.
  virtual Mapped run(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
                     bool needs_value) const;

  /// Differentiates scale Σ weight · log_det without autograd, if this back end can. `weight` may be
  /// undefined.
  virtual std::optional<ValueAndGradients> compute_value_and_gradients(const LayerSequence& /*sequence*/,
                                                                       const torch::Tensor& /*x*/,
                                                                       const torch::Tensor& /*context*/,
                                                                       const torch::Tensor& /*weight*/,
                                                                       double /*scale*/) const {
    return std::nullopt;
  }

  /// Applies `map` to `x` [features, rows], given its parameters `raw` [features × parameters, rows].
  virtual Mapped apply_map(const AnyMap& map, Direction direction, const torch::Tensor& x,
                           const torch::Tensor& raw) const;

  /// Inverts a layer in one kernel and without gradients, if this back end can. `x` and `context` are
  /// transposed.
  virtual std::optional<Mapped> invert_layer(const LayerSpec& /*spec*/,
                                             std::span<const torch::Tensor> /*weights*/,
                                             const torch::Tensor& /*x*/,
                                             const torch::Tensor& /*context*/) const {
    return std::nullopt;
  }

  /// Returns activation(bias + weight x), for shapes [outputs, 1], [outputs, inputs] and [inputs, rows], or
  /// batches of those.
  virtual torch::Tensor apply_affine(const torch::Tensor& bias, const torch::Tensor& weight,
                                     const torch::Tensor& x, std::optional<Activation> activation) const;

  /// Returns Σ_e `weights`[row, e] × `table`[`indices`[row, e]], as [rows, table width]. The int64 `indices`
  /// must be in range.
  virtual torch::Tensor sum_embeddings(const torch::Tensor& table, const torch::Tensor& indices,
                                       const torch::Tensor& weights) const;

  /// Returns the int64 categories [batch, rows] at which the softmax of `logits` [batch, categories, rows or
  /// 1] accumulates to `uniform` [batch, rows]. The batch dimension is optional.
  virtual torch::Tensor sample_categories(const torch::Tensor& logits, const torch::Tensor& uniform) const;

  /// Applies a Standardize to `x` [rows, features]. Only the inverse gives log-slopes, one per element.
  virtual Mapped standardize(const StandardizeParameters& parameters, Direction direction,
                             const torch::Tensor& x) const;

  /// Returns the Gaussian mixture kernel, or null if there is none.
  virtual MixtureKernel get_mixture_kernel() const { return nullptr; }

  /// Evaluates `input` in one kernel and without gradients, if this back end can do so faster than operators.
  virtual std::optional<IncompleteMixtureResult> evaluate_incomplete_mixture(
      const IncompleteMixtureInput& /*input*/) const {
    return std::nullopt;
  }

  /// Applies one AdamW step to `state`, unless `loss` or `gradients` are not finite.
  virtual void update_adamw(AdamwState& state, const std::vector<torch::Tensor>& gradients,
                            const torch::Tensor& loss) const;

  /// Returns whether `capture_graph` can replay the training step of a model with that `support`.
  virtual bool can_capture_graph(GraphSupport /*support*/) const { return false; }

  /// Returns a function with the effect of `work`, which must run the same operators on the same memory in
  /// every call, draw only from `generator`, and never synchronize with its device.
  virtual std::function<void()> capture_graph(std::function<void()> work,
                                              const at::Generator& /*generator*/) const {
    return work;
  }
};

const Backend& get_aten_backend();
const Backend& get_cpu_backend();
/// Defined only in a build with DGM_CUDA.
const Backend& get_cuda_backend();

/// Returns the back end for `x`: the innermost BackendScope's, or else the fastest that supports it.
const Backend& select_backend(const torch::Tensor& x);

/// Returns whether a kernel may read the memory of `x` instead of calling operators on it.
bool has_readable_memory(const torch::Tensor& x);

inline Mapped run_layers(const LayerSequence& sequence, const torch::Tensor& x,
                         const torch::Tensor& context) {
  return select_backend(x).run(sequence, x, context, /*needs_value=*/true);
}

inline torch::Tensor compute_log_det(const LayerSequence& sequence, const torch::Tensor& x,
                                     const torch::Tensor& context) {
  return select_backend(x).run(sequence, x, context, /*needs_value=*/false).log_det;
}

}  // namespace dgm
