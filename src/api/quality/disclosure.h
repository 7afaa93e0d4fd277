#pragma once

// Arguments are float64 matrices [rows, columns] on the CPU, and `test` may be undefined.

#include "dgm/columns/schema.h"

namespace dgm::quality {

/// Returns SampleQuality::closer_to_train.
double measure_closeness(const std::vector<Column>& columns, const torch::Tensor& train,
                         const torch::Tensor& test, const torch::Tensor& samples);

/// Returns SampleQuality::copies.
double measure_copies(const torch::Tensor& train, const torch::Tensor& test, const torch::Tensor& samples);

}  // namespace dgm::quality
