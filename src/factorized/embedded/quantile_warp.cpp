#include "factorized/embedded/quantile_warp.h"

#include <cmath>
#include <numbers>

#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Given the normal `scores` of the quantiles `knots` of `row_count` rows, replaces the inner scores by
/// straight lines between the knots where a bend raises the log-likelihood significantly.
void straighten_scores(std::span<double> knots, std::span<double> scores, double row_count) {
  constexpr double kMinGain = 6;  // in nats
  const auto compute_cdf = [](double score) { return std::erfc(-score / std::numbers::sqrt2) / 2; };
  const auto interpolate = [&](size_t i) {
    return std::lerp(scores.front(), scores.back(),
                     (knots[i] - knots.front()) / (knots.back() - knots.front()));
  };
  const double low = compute_cdf(scores.front());
  const double high = compute_cdf(scores.back());
  std::pair<double, size_t> best = {kMinGain, 0};
  for (size_t i = 1; i + 1 < knots.size(); ++i) {
    const double observed = compute_cdf(scores[i]);
    const double expected = compute_cdf(interpolate(i));
    best = std::max(best, {row_count * ((observed - low) * std::log((observed - low) / (expected - low)) +
                                        (high - observed) * std::log((high - observed) / (high - expected))),
                           i});
  }
  if (const size_t split = best.second; split > 0) {
    straighten_scores(knots.first(split + 1), scores.first(split + 1), row_count);
    return straighten_scores(knots.subspan(split), scores.subspan(split), row_count);
  }
  // Even spacing keeps the other quantiles, which may be training cells, out of the model file.
  for (size_t i = 1; i + 1 < knots.size(); ++i) {
    knots[i] = std::lerp(knots.front(), knots.back(),
                         static_cast<double>(i) / static_cast<double>(knots.size() - 1));
    scores[i] = interpolate(i);
  }
}

/// Interpolates each row of `x` from the same row of `from` to that of `to`, and extends the outer segments.
Mapped interpolate_rows(const Tensor& x, const Tensor& from, const Tensor& to) {
  const Tensor segments = (at::searchsorted(from, x.detach().contiguous()) - 1).clamp(0, from.size(1) - 2);
  const Tensor slopes = (to.diff() / from.diff()).gather(1, segments);
  return {to.gather(1, segments) + slopes * (x - from.gather(1, segments)), slopes.log()};
}

}  // namespace

QuantileWarp::QuantileWarp(const Variables& variables) {
  std::vector<int64_t> reals;
  for (int64_t i = 0; i < variables.features; ++i) {
    if (variables.get_category_count(i) == 0) reals.push_back(i);
  }
  if (reals.empty()) return;
  InitScope::check_weight_limit(std::ssize(reals) * kKnots);
  reals_ = register_derived("reals", torch::tensor(reals));
  real_ranks_ = register_derived("real_ranks", torch::zeros({variables.features}, torch::kLong)
                                                   .index_copy(0, reals_, torch::arange(std::ssize(reals))));
  knots_ = register_buffer("knots", torch::linspace(-4, 4, kKnots).repeat({std::ssize(reals), 1}));
  scores_ = register_buffer("scores", knots_.clone());
}

void QuantileWarp::fit(const Tensor& x) {
  constexpr int64_t kMinRows = 20;
  constexpr double kMinSpacing = 1e-5;  // relative, so that tied quantiles differ in float32
  if (!reals_.defined()) return;
  const Tensor sample = subsample_rows(x.index_select(1, reals_), 50'000).to(torch::kCPU, torch::kDouble);
  const auto add_tails = [](const Tensor& inner) {
    return at::cat({inner.slice(0, 0, 1) - 1, inner, inner.slice(0, -1) + 1});
  };
  for (int64_t i = 0; i < sample.size(1); ++i) {
    const Tensor values = drop_nans(sample.select(1, i));
    if (values.numel() < kMinRows) continue;
    const double trim_level = std::max(0.5 / kKnots, 3 / static_cast<double>(values.numel()));
    const Tensor levels = torch::linspace(trim_level, 1 - trim_level, kKnots - 2, torch::kDouble);
    const Tensor quantiles = values.quantile(levels);
    const Tensor spacings = at::maximum(quantiles.diff(), kMinSpacing * quantiles.abs().max().clamp_min(1));
    std::vector<double> knots = to_vector(quantiles[0] + at::constant_pad_nd(spacings, {1, 0}).cumsum(0));
    std::vector<double> scores = to_vector(at::special_ndtri(levels));
    straighten_scores(knots, scores, static_cast<double>(values.numel()));
    const auto [outer_knots, outer_scores] =
        std::pair(add_tails(to_tensor(knots)), add_tails(to_tensor(scores)));
    // Far outliers leave too little precision for a map, which then stays the identity.
    if (!((outer_knots.to(torch::kFloat).diff() > 0) & (outer_scores.to(torch::kFloat).diff() > 0))
             .all()
             .item<bool>())
      continue;
    knots_[i].copy_(outer_knots);
    scores_[i].copy_(outer_scores);
  }
}

Mapped QuantileWarp::map_features(Direction direction, const Tensor& x) const {
  if (!reals_.defined()) return {x, at::zeros_like(x)};
  const Tensor values = x.t().index_select(0, reals_);
  const Mapped y = direction == Direction::kForward ? interpolate_rows(values, knots_, scores_)
                                                    : interpolate_rows(values, scores_, knots_);
  return {x.t().index_copy(0, reals_, y.value).t(),
          at::zeros_like(x).t().index_copy(0, reals_, y.log_det).t()};
}

BasicMapped<ir::Value> QuantileWarp::map_features(Direction direction, const ir::Value& x) const {
  if (!reals_.defined()) return {x, zeros_like(x)};
  const auto [values, log_slopes] = lower_values(direction, x.index_select(1, reals_), reals_);
  return {x.index_copy(1, reals_, values), zeros_like(x).index_copy(1, reals_, log_slopes)};
}

Mapped QuantileWarp::map_rows(Direction direction, const Tensor& values, const Tensor& features) const {
  const Tensor rows = real_ranks_.index_select(0, features);
  const Tensor knots = knots_.index_select(0, rows);
  const Tensor scores = scores_.index_select(0, rows);
  return direction == Direction::kForward ? interpolate_rows(values, knots, scores)
                                          : interpolate_rows(values, scores, knots);
}

BasicMapped<ir::Value> QuantileWarp::lower_values(Direction direction, const ir::Value& values,
                                                  const Tensor& features) const {
  const Tensor rows = real_ranks_.index_select(0, features);
  const bool is_forward = direction == Direction::kForward;
  const ir::Value from = (is_forward ? knots_ : scores_).index_select(0, rows);
  const ir::Value to = (is_forward ? scores_ : knots_).index_select(0, rows);
  const Tensor offsets = torch::arange(values.size() + 1) * kKnots;
  const ir::Value counts =
      ir::emit(ops::SearchSorted{from.slot(), values.slot(), to_indices(offsets)}, values.size());
  const ir::Value low = (counts - 1.0).clamp(0.0, static_cast<double>(kKnots - 2)) + offsets.slice(0, 0, -1);
  const ir::Value slopes = (take(to, low + 1.0) - take(to, low)) / (take(from, low + 1.0) - take(from, low));
  return {take(to, low) + slopes * (values - take(from, low)), log(slopes)};
}

void QuantileWarp::check_state() const {
  if (reals_.defined() && !((knots_.diff() > 0) & (scores_.diff() > 0)).all().item<bool>())
    fail("the knots and scores of a quantile warp must be increasing");
}

}  // namespace dgm
