#pragma once

#include <torch/types.h>

#include "dgm/columns/calibration.h"

namespace dgm::queries {

/// Sets the scores and p-values of `calibration` from the outlier `scores` of ordinary rows. `weight` [rows]
/// may be undefined.
void fit_p_values(const torch::Tensor& scores, const torch::Tensor& weight, Calibration& calibration);

/// Returns the probability [rows] that an ordinary row has an outlier score no higher than each of `scores`.
torch::Tensor compute_p_values(const Calibration& calibration, const torch::Tensor& scores);

}  // namespace dgm::queries
