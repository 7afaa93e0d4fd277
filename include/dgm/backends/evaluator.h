#pragma once

#include <functional>
#include <random>

#include "dgm/core/model.h"

namespace dgm {

/// Scores and samples one row at a time. With a built-in model, a call does not allocate, lock or start a
/// thread. User-defined models and layers fall back to their tensor methods.
///
/// Create one per thread. It shares the model, which must be on the CPU; recreate it if the model changes.
class Evaluator {
 public:
  explicit Evaluator(std::shared_ptr<const Model> model);

  /// Returns log p(`x` | `context`) in nats.
  double log_prob(Values x, Values context = {});
  /// Maps standard normal `noise` [noise_features] to a sample in `x` [features].
  void from_noise(Values noise, std::span<double> x, Values context = {});

  /// Draws a sample into `x` [features] using `engine`.
  template <std::uniform_random_bit_generator Engine>
  void sample(Engine& engine, std::span<double> x, Values context = {}) {
    std::normal_distribution<double> normal;
    for (double& z : noise_) z = normal(engine);
    from_noise(noise_, x, context);
  }

 private:
  std::shared_ptr<const Model> model_;
  std::move_only_function<Values(Values, Values)> log_prob_, from_noise_;
  std::vector<double> noise_;
};

}  // namespace dgm
