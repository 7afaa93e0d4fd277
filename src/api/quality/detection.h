#pragma once

#include "dgm/columns/schema.h"
#include "dgm/train/dataset.h"

namespace dgm::quality {

/// Returns SampleQuality::detection of `samples` against `data`, by three-fold cross-validation.
double measure_detection(const Schema& schema, const Dataset& data, const Dataset& samples);

}  // namespace dgm::quality
