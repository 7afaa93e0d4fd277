#pragma once

#include "dgm/columns/calibration.h"
#include "dgm/columns/schema.h"

namespace dgm::queries {

/// Returns the summary of each of `columns` in `x` followed by `context`. `x` may contain NaN.
std::vector<ColumnSummary> summarize_columns(const std::vector<Column>& columns, const torch::Tensor& x,
                                             const torch::Tensor& context);

}  // namespace dgm::queries
