#include "columns/bounds.h"

#include <algorithm>

#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {

using torch::Tensor;

Bounds::Bounds(const std::vector<Column>& columns) {
  constexpr double kOverlapFraction = 1.0 / 8;
  const bool allows_overlap = std::ranges::count_if(columns, [](const Column& column) {
                                return column.range.periodic;
                              }) <= kMaxOverlappingColumns;
  std::vector<int64_t> bounded;
  std::vector<double> limits;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    if (!columns[i].is_bounded()) continue;
    const auto [low, high, periodic] = columns[i].range;
    const double period = periodic ? high - low : 0;
    const double overlap = allows_overlap ? kOverlapFraction * period : 0;
    const double margin = overlap + columns[i].grid.step / 2;
    bounded.push_back(i);
    if (overlap > 0) overlapping_.push_back(i);
    // A cell at a bound may have been rounded to float32, so the range check accepts both values.
    limits.insert(limits.end(), {low, high, std::min<double>(low, static_cast<float>(low)),
                                 std::max<double>(high, static_cast<float>(high)), period, overlap,
                                 low - margin, std::isinf(high) ? 1 : high - low + 2 * margin});
  }
  const Tensor limit_rows = torch::tensor(limits, torch::kDouble).view({std::ssize(bounded), -1}).t();
  indices_ = register_derived("bounded", torch::tensor(bounded, torch::kLong));
  limits_ = register_derived("limits", limit_rows.slice(0, 0, -1).contiguous());
  width_ = register_exact("width", limit_rows[-1].contiguous().clone());
  initialized_ = register_exact("initialized", torch::zeros({}, torch::kBool));
}

void Bounds::initialize(const Tensor& x) {
  if (initialized_.item<bool>()) return;
  const Tensor distances = subsample_rows(x).index_select(1, indices_) - get_interval<Tensor>().start;
  const Tensor quartiles = distances.masked_fill(distances <= 0, std::nan("")).nanquantile(0.25, 0);
  width_.copy_(at::where(get_interval<Tensor>().high.isinf() & (quartiles > 0), quartiles, width_));
  initialized_.fill_(true);
}

void Bounds::check_state() const {
  if (!(width_ > 0).all().item<bool>())
    fail("bounded column: width must be positive, got {}", to_vector(width_));
}

// The probability decreases from 0.5 at the wrap-around point to 0 at the end of the overlap.
Tensor Bounds::compute_image_probabilities(const Tensor& x) const {
  const auto interval = get_interval<Tensor>();
  const Tensor distance = interval.compute_wrap_distance(interval.wrap(x.detach().index_select(1, indices_)));
  return at::zeros_like(x).index_copy(1, indices_, (0.5 - distance / (2 * interval.overlap)).clamp_min(0));
}

}  // namespace dgm
