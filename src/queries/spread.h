#pragma once

#include "queries/model_views.h"

namespace dgm::queries {

/// Returns ColumnSummary::spread for each feature, from the predictions of the held-out rows `x`. It is 1 for
/// a feature that is not continuous, and for too few rows.
std::vector<double> estimate_spreads(const ModelViews& views, const torch::Tensor& x,
                                     const torch::Tensor& context);

/// Returns the geometric mean of each feature's predicted standard deviation in the rows `x`. It is 1 where
/// `estimate_spreads` does not apply.
std::vector<double> measure_widths(const ModelViews& views, const torch::Tensor& x,
                                   const torch::Tensor& context);

}  // namespace dgm::queries
