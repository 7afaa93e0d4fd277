#include "factorized/structure/node_basis.h"

#include "core/tensors.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Returns indicators of the at most `max_count` most frequent `codes` that are not rare, with NaN if
/// missing.
std::vector<Tensor> make_indicators(const Tensor& codes, int64_t max_count) {
  constexpr int64_t kMinRows = 5;
  const auto [counts, order] = drop_nans(codes).to(torch::kLong).bincount().sort(/*stable=*/true, 0, true);
  std::vector<Tensor> indicators;
  for (const int64_t code : to_indices(order.index({counts >= kMinRows}).slice(0, 0, max_count)))
    indicators.push_back((codes == code) + codes * 0);
  return indicators;
}

/// Returns `values` on a unit scale, without their extremes. If the tails would still dominate a regression,
/// returns their normal scores instead.
Tensor limit_tails(const Tensor& values) {
  constexpr double kTrimLevel = 0.002;
  constexpr double kMaxKurtosis = 25;
  const Tensor sorted = std::get<0>(drop_nans(values).sort());
  const auto trim_count = static_cast<int64_t>(kTrimLevel * static_cast<double>(sorted.size(0) - 1) + 0.9);
  Tensor z = values.clamp(sorted[trim_count], sorted[-1 - trim_count]);
  z = z - z.nanmean();
  z = z / z.square().nanmean().sqrt();
  if (z.pow(4).nanmean().item<double>() < kMaxKurtosis) return z;
  const Tensor ranks =
      at::searchsorted(sorted, values) + at::searchsorted(sorted, values, false, /*right=*/true);
  return at::special_ndtri((ranks + 1).to(torch::kDouble) / (2 * sorted.size(0) + 2)) + values * 0;
}

/// Returns `size` functions of `values` that span cubic splines, starting with the linear one.
std::vector<Tensor> make_splines(const Tensor& values, int64_t size) {
  if (drop_nans(values).numel() < 3) return {};
  const Tensor z = limit_tails(values);
  std::vector<Tensor> functions;
  for (int64_t power = 1; power <= std::min<int64_t>(size, 3); ++power) functions.push_back(z.pow(power));
  // The knots lie between equal counts and equal widths.
  const Tensor observed = drop_nans(z);
  const Tensor levels = torch::linspace(0, 1, std::max<int64_t>(size - 1, 2), torch::kDouble).slice(0, 1, -1);
  if (levels.numel() == 0) return functions;
  const Tensor knots = (observed.quantile(levels) + observed.min().lerp(observed.max(), levels)) / 2;
  for (const double knot : to_vector(knots))
    functions.push_back((knot < 0 ? knot - z : z - knot).relu().pow(3));
  return functions;
}

}  // namespace

NodeBasis NodeBasis::make(const Tensor& codes, const Tensor& values, const Tensor& weights, int64_t size) {
  constexpr double kMinNorm = 1e-5;  // relative; a function below it depends on the earlier ones
  std::vector<Tensor> functions;
  if (codes.defined()) functions = make_indicators(codes, values.defined() ? 2 : 2 * size);
  const size_t target_end = functions.size() + (values.defined() ? 1 : 0);
  if (values.defined()) functions.append_range(make_splines(values, size));

  // Gram-Schmidt, so the leading columns span the leading functions.
  NodeBasis basis{weights.new_empty({weights.size(0), 0}), 0};
  for (const auto& [index, function] : std::views::enumerate(functions)) {
    const Tensor mean = (function * weights).nansum() / (weights * ~function.isnan()).sum();
    const Tensor centered = (function - mean).nan_to_num(0) * weights.sqrt();
    const Tensor residual = centered - basis.columns.mv(centered.matmul(basis.columns));
    const auto norm = residual.norm().item<double>();
    if (!(norm > kMinNorm * std::max(centered.norm().item<double>(), kMinNorm))) continue;
    basis.columns = at::cat({basis.columns, (residual / norm).unsqueeze(1)}, 1);
    if (std::cmp_less(index, target_end)) ++basis.target_count;
  }
  return basis;
}

}  // namespace dgm
