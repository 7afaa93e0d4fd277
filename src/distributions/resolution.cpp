#include "distributions/resolution.h"

#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

struct ColumnResolution {
  double center, scale, min_variance;
  double rounding_variance = 0;
};

// Rounding to a step adds the variance step² / 12. The step and the scale are estimated from the distinct
// values, so point masses do not affect them.
ColumnResolution estimate_resolution(const torch::Tensor& values, bool is_context) {
  constexpr double kNormalIqr = 1.349;
  const auto [distinct, unused, counts] = at::unique_consecutive(std::get<0>(values.sort()), false, true);
  const auto center = values.median().item<double>();
  if (distinct.numel() == 1) return {center, 1, Resolution::kCollapsedVariance};
  const torch::Tensor deviation = values.std(false);
  const auto scale =
      at::minimum((distinct.quantile(0.75) - distinct.quantile(0.25)) / kNormalIqr, deviation).item<double>();
  const bool has_point_mass = counts.max().item<int64_t>() >= std::max<int64_t>(3, values.numel() / 100);
  const bool is_indicator = is_context && distinct.numel() == 2;
  const bool is_rounded = !is_indicator && (has_point_mass || 4 * distinct.numel() <= 3 * values.numel());
  // A step above the standard deviation, as in a rare binary flag, would distort even a single Gaussian.
  const double step =
      is_rounded ? at::minimum(distinct.diff().quantile(0.25, std::nullopt, false, "lower"), deviation)
                       .item<double>()
                 : 0;
  return {center, scale,
          std::max(step * step / 12,
                   (has_point_mass ? Resolution::kCollapsedVariance : Resolution::kMinRelativeVariance) *
                       scale * scale),
          step * step / 12};
}

}  // namespace

Resolution::Resolution(const torch::Tensor& x, int64_t context) {
  constexpr int64_t kSampleRows = 10'000;
  std::vector<double> entries;
  for (int64_t i = 0; i < x.size(1); ++i) {
    const torch::Tensor observed = drop_nans(x.select(1, i));
    if (observed.numel() == 0) fail("feature {} is missing from every row", i - context);
    const ColumnResolution column = estimate_resolution(
        subsample_rows(observed, kSampleRows).to(torch::kCPU, torch::kDouble), i < context);
    entries.insert(entries.end(),
                   {column.center, column.scale, column.min_variance, column.rounding_variance});
  }
  const torch::Tensor table = torch::tensor(entries, x.options().dtype(torch::kDouble)).view({-1, 4});
  center = table.select(1, 0);
  scale = table.select(1, 1);
  min_variance = table.select(1, 2);
  rounding_variance = table.select(1, 3);
}

}  // namespace dgm
