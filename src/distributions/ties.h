#pragma once

#include <torch/types.h>

namespace dgm {

/// Returns [columns, columns] on the CPU: the fraction of rows of `x` in which two columns differ by at most
/// `tolerance`. It is 0 on the diagonal, wherever chance can explain the ties, and for hundreds of columns.
/// NaN ties with nothing.
torch::Tensor compute_tie_rates(const torch::Tensor& x, double tolerance);

}  // namespace dgm
