#include "bijections/marginal_fit.h"

#include <algorithm>
#include <cmath>

#include "core/tensors.h"

namespace dgm {
namespace {

/// A normal fit to asinh((t - pivot) / width), whose `score` is the mean log-likelihood of t, up to a
/// constant.
struct JohnsonFit {
  JohnsonFit(const std::vector<double>& points, double initial_pivot, double initial_width)
      : pivot(initial_pivot), width(initial_width) {
    double square_sum = 0;
    for (const double t : points) {
      const double y = std::asinh((t - pivot) / width);
      mean += y;
      square_sum += y * y;
      score -= std::log(std::hypot(width, t - pivot));
    }
    const auto count = static_cast<double>(points.size());
    mean /= count;
    deviation = std::sqrt(square_sum / count - mean * mean);
    score = score / count - std::log(deviation);
  }

  double pivot, width;
  double mean = 0, deviation = 0, score = 0;
};

}  // namespace

Marginal Marginal::fit_quantiles(const torch::Tensor& column, double knee) {
  constexpr int64_t kSampleRows = 100'000;
  constexpr double kNormalQuantile = 1.2815515655446004;  // of |z| at 0.8
  if (column.numel() == 0) return {.knee = knee};
  const torch::Tensor sample = subsample_rows(column, kSampleRows);
  const torch::Tensor center = sample.median();
  // Excludes values equal to the center, since a mostly constant column would otherwise have scale 0.
  torch::Tensor distances = (sample.masked_select(sample != center) - center).abs();
  if (distances.numel() == 0) distances = (column.masked_select(column != center) - center).abs();
  const double spread =
      distances.numel() > 0
          ? distances.quantile(0.8, std::nullopt, false, "lower").item<double>() / kNormalQuantile
          : 1;
  return {center.item<double>(), spread, knee};
}

// Grid search over pivots and widths. Each width spans several points, which prevents degenerate fits.
Marginal Marginal::fit_johnson(const torch::Tensor& column) const {
  constexpr int64_t kMaxPoints = 160;
  constexpr double kTrimLevel = 0.006;
  constexpr size_t kMinSpan = 4;
  constexpr double kMinGain = 0.02;
  constexpr double kMinTailRatio = 2.1;  // 1.72 for a normal distribution

  std::vector<double> sorted = to_vector((subsample_rows(column) - center) / scale);
  std::ranges::sort(sorted);
  const auto get_quantile = [&](double level) {
    return sorted[std::llround(level * static_cast<double>(sorted.size() - 1))];
  };
  std::vector<double> points(std::min(kMaxPoints, std::ssize(sorted)));
  if (points.size() < 5 * kMinSpan) return *this;
  for (size_t i = 0; i < points.size(); ++i)
    points[i] = get_quantile(std::lerp(kTrimLevel, 1 - kTrimLevel,
                                       static_cast<double>(i) / static_cast<double>(points.size() - 1)));
  if (std::vector<double> distinct = points; 2 * std::ranges::unique(distinct).size() > points.size())
    return *this;

  // Light-tailed data gains little, and a fit would compress one mode of a multimodal column.
  if (std::max(get_quantile(0.99), -get_quantile(0.01)) <
      kMinTailRatio * (get_quantile(0.75) - get_quantile(0.25)))
    return *this;

  std::vector<double> pivots;
  for (const double level : {0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98}) pivots.push_back(get_quantile(level));
  for (const double factor : {1.0, 1.03, 1.1, 1.3, 2.0})
    pivots.insert(pivots.end(), {points.front() * factor, points.back() * factor});

  const JohnsonFit baseline(points, 0, knee);
  JohnsonFit best = baseline;
  for (const double pivot : pivots) {
    std::vector<double> distances = points;
    for (double& distance : distances) distance = std::abs(distance - pivot);
    std::ranges::sort(distances);
    for (size_t span = kMinSpan; span < points.size(); span = span * 3 / 2) {
      if (const JohnsonFit fit(points, pivot, distances[span]); fit.score > best.score) best = fit;
    }
  }
  if (!(best.score - baseline.score > kMinGain + 4 / static_cast<double>(sorted.size()))) return *this;
  return {center + scale * (best.pivot + best.width * std::sinh(best.mean)),
          scale * best.width * std::cosh(best.mean) * best.deviation, 1 / best.deviation, best.mean};
}

}  // namespace dgm
