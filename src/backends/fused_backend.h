#pragma once

#include "backends/backend.h"

namespace dgm {

/// What a fused forward pass records for the backward pass.
struct Recording {
  torch::Tensor tape;
  int tile_rows = 0;
};

/// A back end that takes tiles of rows through a whole LayerSequence, which is then one autograd node.
class FusedBackend : public Backend {
 public:
  Mapped run(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
             bool needs_value) const final;
  std::optional<ValueAndGradients> compute_value_and_gradients(const LayerSequence& sequence,
                                                               const torch::Tensor& x,
                                                               const torch::Tensor& context,
                                                               const torch::Tensor& weight,
                                                               double scale) const final;

  /// Maps `x` through `sequence`, and saves the tape in `recording` unless it is null.
  virtual Mapped run_forward(const LayerSequence& sequence, const torch::Tensor& x,
                             const torch::Tensor& context, bool needs_value, Recording* recording) const = 0;

  /// Returns the gradients of `x`, `context` and each parameter, undefined where `needs_gradient` is false.
  /// An undefined field of `d_result` is treated as zero.
  virtual std::vector<torch::Tensor> run_backward(const LayerSequence& sequence, const torch::Tensor& x,
                                                  const torch::Tensor& context, const Recording& recording,
                                                  const Mapped& d_result,
                                                  const std::vector<bool>& needs_gradient) const = 0;

 protected:
  /// Returns whether the kernels can read these tensors. Otherwise the sequence runs on ATen's operators.
  virtual bool can_fuse(const LayerSequence& sequence, const torch::Tensor& x,
                        const torch::Tensor& context) const;

  /// Runs each tile backward immediately after forward, given the gradient `d_log_det` [rows].
  virtual ValueAndGradients run_both_passes(const LayerSequence& sequence, const torch::Tensor& x,
                                            const torch::Tensor& context,
                                            const torch::Tensor& d_log_det) const = 0;
};

}  // namespace dgm
