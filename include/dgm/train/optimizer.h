#pragma once

#include <unordered_map>
#include <vector>

#include "dgm/train/process_group.h"

namespace dgm {

struct AdamwState;

/// AdamW (Loshchilov and Hutter 2019) with gradient norm clipping. A step never synchronizes with the device,
/// and does not modify the parameters' `grad()`.
class Optimizer {
 public:
  struct Statistics {
    int64_t steps, skipped_steps;
    double mean_loss;  ///< Over the steps that were not skipped.
  };

  /// Optimizes the `parameters` that require a gradient. `weight_decay` applies only to matrices, since
  /// vectors are biases, locations or scales, which should not shrink.
  Optimizer(const std::vector<torch::Tensor>& parameters, double weight_decay, double clip_norm,
            ProcessGroup group = {});

  void set_learning_rate(double learning_rate);

  /// Takes one step on `loss` summed over all ranks, unless that sum or its gradient is not finite.
  void step(const torch::Tensor& loss);

  /// Takes one step with precomputed `gradients` of `loss` with respect to `leaves`, which may repeat.
  void step(const torch::Tensor& loss, const std::vector<torch::Tensor>& leaves,
            const std::vector<torch::Tensor>& gradients);

  /// Returns the statistics of the steps since the last call, and resets them.
  Statistics take_statistics();

  const std::vector<torch::Tensor>& parameters() const;

  /// Returns the mutable state other than the parameters: step count, statistics and moments.
  std::vector<torch::Tensor> state() const;

 private:
  void update(std::vector<torch::Tensor> gradients, const torch::Tensor& loss);
  /// Sums `gradients` in place over the process group, and returns the sum of `loss`.
  torch::Tensor add_up(std::vector<torch::Tensor>& gradients, const torch::Tensor& loss) const;

  ProcessGroup group_;
  std::shared_ptr<AdamwState> adamw_;
  std::unordered_map<const void*, size_t> indices_;  // from TensorImpl to parameter index
};

}  // namespace dgm
