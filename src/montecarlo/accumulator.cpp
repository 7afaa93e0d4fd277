#include "montecarlo/accumulator.h"

#include <torch/utils.h>

#include <algorithm>
#include <cmath>

#include "core/checks.h"
#include "montecarlo/noise.h"

namespace dgm::montecarlo {
namespace {

void check_no_invalid_draws(const torch::Tensor& is_invalid, std::string_view description, int64_t draws) {
  if (const auto count = is_invalid.sum().item<int64_t>(); count > 0)
    fail("{} in {} of the first {} draws", description, count, draws);
}

void check_options(const Options& options) {
  check_at_least("samples", options.samples, 2);
  check_at_least("max_samples", options.max_samples, 2);
  if (options.tolerance) check_positive("tolerance", *options.tolerance);
}

/// Returns the estimated factor by which the draw count must increase for `estimate` to meet `tolerance`.
double estimate_growth(const Estimate& estimate, double tolerance) {
  if (estimate.events < Estimate::kMinEvents || estimate.effective_samples < kMinEffectiveDraws)
    return estimate.events > 0 ? 2 : 4;
  return std::pow(estimate.std_error / tolerance, 2);
}

}  // namespace

void MajorityVote::add(const torch::Tensor& values, const torch::Tensor& weights) {
  const auto value = values.accessor<double, 1>();
  const auto vote = weights.accessor<double, 1>();
  for (int64_t i = 0; i < value.size(0); ++i) {
    if (value[i] == candidate) {
      margin += vote[i];
      continue;
    }
    minority_weight += std::min(margin, vote[i]);
    if (vote[i] > margin) candidate = value[i];
    margin = std::abs(margin - vote[i]);
  }
}

torch::Tensor EstimateAccumulator::rescale_weights(const torch::Tensor& log_weights) {
  check_no_invalid_draws(~(log_weights < std::numeric_limits<double>::infinity()),
                         "the weight is NaN or infinite", draw_count() + log_weights.size(0));
  tail_.add(log_weights);
  const double log_scale = std::max(log_scale_, log_weights.max().item<double>());
  const double factor = std::exp(std::exchange(log_scale_, log_scale) - log_scale);
  groups_.scale(factor);
  squared_weights_ *= factor * factor;
  if (estimator_ == Estimator::kSelfNormalized) {
    vote_.margin *= factor;
    vote_.minority_weight *= factor;
  } else {
    value_range_ *= factor;
  }
  return (log_weights - log_scale_).exp();
}

void EstimateAccumulator::add(const Terms& terms) {
  torch::Tensor g = terms.values.to(torch::kCPU, torch::kDouble);
  torch::Tensor log_w = terms.log_weights.defined() ? terms.log_weights.to(g.options()) : terms.log_weights;
  if (log_w.defined()) g = g.masked_fill(log_w.isneginf(), 0);
  check_no_invalid_draws(~g.isfinite(), "the value is not finite", draw_count() + g.size(0));
  if (!log_w.defined()) {
    log_scale_ = 0;
  } else if (estimator_ == Estimator::kPlain) {
    // The estimator averages w g, so the scale and the diagnostics use w |g|.
    log_w = log_w + g.abs().log();
    g = g.sign();
  }
  const torch::Tensor ones = torch::ones_like(g);
  const torch::Tensor w = log_w.defined() ? rescale_weights(log_w) : ones;
  const bool is_ratio = estimator_ == Estimator::kSelfNormalized;
  if (is_ratio && !pivot_ && w.max().item<double>() > 0) pivot_ = g[w.argmax()].item<double>();

  const torch::Tensor term = w * (g - pivot_.value_or(0));
  groups_.add(at::stack({term, w}).view({2, -1, group_size_}).mean(2).t());
  squared_weights_ += w.dot(w).item<double>();
  const torch::Tensor vote_values = is_ratio ? at::where(w > 0, g, pivot_.value_or(0)) : term;
  vote_.add(vote_values, is_ratio ? w : ones);
  value_range_ = std::max(value_range_, (vote_values.max() - vote_values.min()).item<double>());
}

Estimate EstimateAccumulator::compute_estimate() const {
  const auto n = static_cast<double>(draw_count());
  const torch::Tensor mean = groups_.mean();
  const auto term = mean[0].item<double>();
  const auto weight = mean[1].item<double>();
  Estimate result{.samples = draw_count(), .pareto_k = tail_.estimate_pareto_k()};
  if (weight == 0) {
    result.std_error = 1 / n;
    return result;
  }
  result.effective_samples = std::pow(n * weight, 2) / squared_weights_;
  const bool is_ratio = estimator_ == Estimator::kSelfNormalized;
  const double total = is_ratio ? weight : 1;
  const double sample_size = is_ratio ? result.effective_samples : n;
  result.events = std::llround(sample_size * vote_.minority_weight / (n * total));

  // Delta method: Var(a / b) ≈ Var(a - (a / b) b) / b².
  const torch::Tensor gradient = torch::tensor({1.0, is_ratio ? -term / weight : 0}, torch::kDouble) / total;
  const double variance =
      gradient.dot(groups_.covariance().mv(gradient)).item<double>() / static_cast<double>(groups_.count());
  const double error = variance > 0 && result.events > 0
                           ? std::sqrt(variance)
                           : (value_range_ > 0 ? value_range_ : 1) / sample_size;
  std::tie(result.value, result.std_error) =
      is_ratio                          ? std::pair(pivot_.value() + term / weight, error)
      : estimator_ == Estimator::kPlain ? std::pair(term * std::exp(log_scale_), error * std::exp(log_scale_))
                                        : std::pair(std::log(term) + log_scale_, error / term);
  return result;
}

std::optional<int64_t> compute_next_target(int64_t draws, double growth, int64_t limit) {
  const auto draw_count = static_cast<double>(draws);
  const bool is_unreachable = draws >= limit / 1000 && draw_count * growth > 4 * static_cast<double>(limit);
  if (draws >= limit || is_unreachable) return std::nullopt;
  return std::min<int64_t>(limit, std::llround(draw_count * std::clamp(growth, 1.1, 4.0)) + 1);
}

Estimate run_estimator(Estimator estimator, const Model& model,
                       const std::function<Terms(const torch::Tensor& noise)>& compute_terms,
                       const Options& options) {
  constexpr int64_t kInitialDraws = 4096;
  constexpr int64_t kMaxDrawsWithoutEvents = 10'000'000;
  check_options(options);
  const torch::NoGradGuard no_grad;
  const NoiseSampler noise(model, options);
  EstimateAccumulator accumulator(estimator, noise.group_size());
  int64_t target_draws =
      std::max(noise.get_min_rows(),
               options.tolerance ? std::min(kInitialDraws, options.max_samples) : options.samples);
  while (true) {
    while (accumulator.draw_count() < target_draws)
      accumulator.add(compute_terms(noise.sample_rows(target_draws - accumulator.draw_count())));
    Estimate estimate = accumulator.compute_estimate();
    // Meet `min_effective_samples` first, so that an unreachable `tolerance` does not stop sampling early.
    double growth = options.min_effective_samples / std::max(estimate.effective_samples, 0.5);
    int64_t limit = options.max_samples;
    if (growth <= 1 && options.tolerance) {
      growth = estimate_growth(estimate, *options.tolerance);
      if (estimate.events == 0) limit = std::min(limit, kMaxDrawsWithoutEvents);
    }
    const std::optional<int64_t> next_target = compute_next_target(accumulator.draw_count(), growth, limit);
    estimate.converged = growth <= 1;
    if (estimate.converged || !next_target) return estimate;
    target_draws = *next_target;
  }
}

}  // namespace dgm::montecarlo
