#pragma once

#include "dgm/core/model.h"

namespace dgm {

/// The grid spacing of the uniform noise, chosen so that adding it to 0 or 1 is exact in float32.
constexpr double kUniformSpacing = 0x1p-16;

/// Returns a Bernoulli draw for each probability in `probs` [rows, features], from the noise of `step`.
torch::Tensor binarize_randomly(const torch::Tensor& probs, const TrainingStep& step);

}  // namespace dgm
