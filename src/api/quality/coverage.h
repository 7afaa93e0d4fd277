#pragma once

#include "dgm/api/fitted_model.h"
#include "dgm/train/dataset.h"

namespace dgm::quality {

/// Returns the coverage of each numeric column of a conditional `model`, on a sample of the rows of `data`.
/// It is empty for any other model.
std::vector<Coverage> measure_coverage(const TableModel& model, const Dataset& data,
                                       const at::Generator& generator);

}  // namespace dgm::quality
