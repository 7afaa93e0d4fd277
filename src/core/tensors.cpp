#include "core/tensors.h"

#include <numbers>

namespace dgm {

torch::Tensor subsample_rows(const torch::Tensor& rows, int64_t min_rows) {
  const int64_t stride = rows.defined() ? rows.size(0) / min_rows : 0;
  if (stride <= 1) return rows;
  const torch::Tensor strata = torch::arange(rows.size(0) / stride, torch::kDouble);
  const torch::Tensor indices = (strata + (strata * std::numbers::phi).frac()) * stride;
  return rows.index_select(0, indices.to(rows.device(), torch::kLong).clamp_max(rows.size(0) - 1));
}

}  // namespace dgm
