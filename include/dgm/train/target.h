#pragma once

#include <cstdint>
#include <optional>

#include "dgm/montecarlo/estimate.h"
#include "dgm/train/callbacks.h"

namespace dgm {

/// The loss that `train_to_target` minimizes.
enum class Divergence : std::uint8_t {
  /// KL(model ‖ target), by path gradients (Roeder, Wu and Duvenaud 2017), which vanish at a perfect fit. The
  /// target must be differentiable and positive everywhere. Path gradients move no mass between separated
  /// modes, so mode weights drift and modes may collapse.
  kReverse,

  /// KL(target ‖ model), by importance weights on the model's samples. It needs no gradient of the target,
  /// and is mass-covering instead of mode-seeking.
  kForward,

  /// The sum of both on the same samples: kReverse fits the shape of each mode, and kForward its weight.
  kBoth,
};

/// The options of `train_to_target`.
struct TargetOptions {
  Divergence divergence = Divergence::kBoth;
  int64_t steps = 3000;
  int64_t batch_size = 256;
  double learning_rate = 2e-3;

  /// For this fraction of the steps the target is start^(1 - β) p^β, with β rising from 0.001 to 1, so that
  /// the model finds every mode. `start` is N(center, spread² I), and should cover all modes.
  double annealing = 0.5;
  double spread = 3;
  torch::Tensor center = {};  ///< [features]; the origin if undefined.

  std::optional<double> max_seconds = {};
  uint64_t seed = 0;
  Callbacks callbacks = {};
};

/// Fits an unconditional `model` to the unnormalized density exp(log_p), and returns the final progress.
Progress train_to_target(Model& model, const montecarlo::Function& log_p, const TargetOptions& options = {});

}  // namespace dgm
