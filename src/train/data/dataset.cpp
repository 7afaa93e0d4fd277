#include "dgm/train/dataset.h"

#include <ranges>

namespace dgm {

Dataset Dataset::select(const torch::Tensor& indices) const {
  return map_tensors(
      [&](const torch::Tensor& part) { return part.index_select(0, indices.to(part.device())); });
}

Dataset Dataset::slice(int64_t begin, int64_t end) const {
  return map_tensors([&](const torch::Tensor& part) { return part.slice(0, begin, end); });
}

Dataset Dataset::concat(const std::vector<Dataset>& parts) {
  if (parts.size() == 1) return parts.front();
  Dataset result;
  for (const auto member :
       {&Dataset::x, &Dataset::context, &Dataset::weight, &Dataset::log_det, &Dataset::group}) {
    const std::vector tensors(std::from_range, std::views::transform(parts, member));
    if (tensors.front().defined()) result.*member = at::cat(tensors);
  }
  return result;
}

}  // namespace dgm
