#pragma once

#include <cmath>

#include "ir/formulas/qualifiers.h"

namespace dgm {

/// The coefficients of one AdamW step with gradient clipping. `step_size` and `epsilon` include the bias
/// corrections.
struct AdamCoefficients {
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr double kEpsilon = 1e-8;

  /// `step` counts from 1, and `norm_ratio` is the gradient's norm divided by its limit.
  DGM_HOST_DEVICE AdamCoefficients(double step, double learning_rate, double weight_decay, double norm_ratio)
      : gradient_scale(norm_ratio > 1 ? 1 / norm_ratio : 1), decay_factor(1 - learning_rate * weight_decay) {
    const double correction = std::sqrt(1 - std::pow(kBeta2, step));
    step_size = learning_rate * correction / (1 - std::pow(kBeta1, step));
    epsilon = kEpsilon * correction;
  }

  double gradient_scale, decay_factor, step_size = 0, epsilon = 0;
};

}  // namespace dgm
