#include "latent/gmm/categories.h"

#include <numeric>
#include <ranges>

namespace dgm {

using torch::Tensor;

Categories::Categories(std::vector<int64_t> counts, const Tensor& x) : sizes(std::move(counts)) {
  if (empty()) return;
  // Fill on the device, since a host-to-device copy would synchronize with the GPU.
  const auto make_scalar = [&](int64_t count) { return x.new_full({}, count, torch::kLong); };
  const Tensor size = at::stack(sizes | std::views::transform(make_scalar) | std::ranges::to<std::vector>());
  const Tensor clamped = at::minimum(x.detach().nan_to_num().round().clamp_min(0).to(torch::kLong), size - 1);
  codes = at::where(x.isnan(), size.sum(), clamped + size.cumsum(0) - size);
}

Categories Categories::select(const Tensor& indices) const {
  Categories subset = *this;
  if (!empty()) subset.codes = codes.index_select(0, indices);
  return subset;
}

Tensor Categories::to_one_hot() const {
  const Tensor zeros =
      codes.new_zeros({codes.size(0), std::reduce(sizes.begin(), sizes.end()) + 1}, torch::kDouble);
  return zeros.scatter(1, codes, 1).slice(1, 0, -1);
}

Tensor Categories::log_prob(const Tensor& tables) const {
  if (empty()) return {};
  const Tensor by_category = at::constant_pad_nd(tables, {0, 1}).t().contiguous();
  Tensor sum = by_category.index_select(0, codes.select(1, 0));
  for (int64_t i = 1; i < std::ssize(sizes); ++i) sum = sum + by_category.index_select(0, codes.select(1, i));
  return sum;
}

Tensor Categories::count_by_category(const Tensor& responsibilities) const {
  const Tensor weights = responsibilities.to(torch::kDouble).t().contiguous();
  const Tensor sums = weights.new_zeros({weights.size(0), std::reduce(sizes.begin(), sizes.end()) + 1});
  for (const Tensor& column : codes.t().contiguous().unbind())
    sums.scatter_add_(1, column.expand_as(weights), weights);
  return sums.slice(1, 0, -1);
}

Tensor Categories::normalize_logits(const std::vector<int64_t>& sizes, const Tensor& logits) {
  std::vector<Tensor> tables = logits.split_with_sizes(sizes, 1);
  for (Tensor& table : tables) table = table.log_softmax(1);
  return at::cat(tables, 1);
}

// Pseudocounts at the overall frequencies keep every observed category's probability positive.
Tensor Categories::estimate_tables(const Tensor& counts, int64_t row_count) const {
  constexpr double kPseudocount = 0.2;
  const Tensor frequencies = counts.sum(0, true) + kPseudocount / static_cast<double>(row_count);
  return normalize_logits(sizes, (counts * row_count + kPseudocount * frequencies).log());
}

}  // namespace dgm
