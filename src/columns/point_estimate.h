#pragma once

#include "dgm/columns/schema.h"

namespace dgm {

/// Returns one value [rows] of `column` for the distribution with `weights` on `cells` [rows, nodes]: the
/// most probable category, the ordinal value nearest to the mean, or the unrounded mean of a real column.
///
/// A real column gets a point mass instead if that is almost certain, or if it is a marker, such as -999, and
/// more probable than the ordinary values. A mean over both would be meaningless. The second result [rows] is
/// true for a mean.
std::pair<torch::Tensor, torch::Tensor> compute_point_estimate(const Column& column,
                                                               const torch::Tensor& cells,
                                                               const torch::Tensor& weights);

}  // namespace dgm
