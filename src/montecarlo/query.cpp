#include "dgm/montecarlo/query.h"

#include <torch/utils.h>

#include <algorithm>

#include "distributions/formulas.h"
#include "montecarlo/accumulator.h"
#include "montecarlo/arguments.h"
#include "montecarlo/noise.h"

namespace dgm::montecarlo {
namespace {

[[noreturn]] void throw_unlikely_evidence(const Estimate& weights, const Options& options) {
  fail(
      "the evidence is too unlikely: {} draws have an effective sample size of {:.1f}, and the limit of {} "
      "draws is insufficient",
      weights.samples, weights.effective_samples, options.max_samples);
}

/// Rejection sampling: a draw is accepted if w / u >= a threshold, with u uniform, so only the `n` draws with
/// the highest w / u are stored. The maximum weight would be an exact threshold, but one outlier would then
/// stall sampling, so a fraction kMaxExcess of the total weight may exceed the threshold.
class RejectionSampler {
 public:
  explicit RejectionSampler(int64_t n) : n_(n) {}

  void add(const WeightedDraws& draws, const Generator& generator) {
    const torch::Tensor log_weight = draws.log_weight.to(torch::kDouble);
    const torch::Tensor u =
        formulas::normal_cdf(sample_noise(log_weight.sizes(), log_weight.options(), generator));
    const torch::Tensor priority = log_weight - u.log();
    const torch::Tensor indices = (priority > min_priority_).nonzero().squeeze(1);
    log_total_ = at::logaddexp(log_total_, log_weight.logsumexp(0).cpu());
    xs_.push_back(draws.x.index_select(0, indices));
    scores_.push_back(at::stack({priority, log_weight}, 1).index_select(0, indices));
    stored_count_ += indices.size(0);
    if (stored_count_ > 2 * n_) retain_top_n();
  }

  /// Returns at most `n` accepted draws, in an order that is independent of their values.
  torch::Tensor get_accepted() {
    constexpr double kMaxExcess = 0.002;
    retain_top_n();
    if (stored_count_ == 0) return xs_.front();
    const torch::Tensor weights =
        std::get<0>((scores_.front().select(1, 1) - log_total_).exp().sort(0, true));
    // The threshold c solves Σ max(w - c, 0) = kMaxExcess.
    const torch::Tensor threshold =
        ((weights.cumsum(0) - kMaxExcess) / at::ones_like(weights).cumsum(0)).max();
    return xs_.front().index({(scores_.front().select(1, 0) - log_total_).exp() >= threshold});
  }

 private:
  void retain_top_n() {
    const torch::Tensor scores = at::cat(scores_);
    stored_count_ = std::min(n_, stored_count_);
    const auto [priorities, indices] = scores.select(1, 0).topk(stored_count_);
    if (stored_count_ == n_) min_priority_ = priorities[-1].item<double>();
    scores_ = {scores.index_select(0, indices)};
    xs_ = {at::cat(xs_).index_select(0, indices)};
  }

  int64_t n_;
  int64_t stored_count_ = 0;
  double min_priority_ = -std::numeric_limits<double>::infinity();
  torch::Tensor log_total_ = torch::full({}, -std::numeric_limits<double>::infinity(), torch::kDouble);
  std::vector<torch::Tensor> xs_, scores_;  // scores_ has the columns log(w / u) and log w
};

}  // namespace

Estimate expectation(const Model& model, const Query& query, const Function& g, const Options& options) {
  const torch::Tensor context = get_single_context(model, options);
  const bool is_weighted = query.has_evidence();
  const auto compute_terms = [&](const torch::Tensor& noise) -> Terms {
    const WeightedDraws draws = model.weighted_from_noise(query, noise, context);
    return {evaluate_function("g", g, draws.x), is_weighted ? draws.log_weight : torch::Tensor()};
  };
  if (!is_weighted) return run_estimator(Estimator::kPlain, model, compute_terms, options);
  Options weighted_options = options;
  weighted_options.min_effective_samples = std::max(options.min_effective_samples, kMinEffectiveDraws);
  const Estimate estimate = run_estimator(Estimator::kSelfNormalized, model, compute_terms, weighted_options);
  if (estimate.effective_samples < kMinEffectiveDraws) throw_unlikely_evidence(estimate, options);
  return estimate;
}

Sample sample(const Model& model, const Query& query, int64_t n, const Options& options) {
  constexpr int64_t kMinDraws = 1024;
  check_at_least("n", n, 0);
  const torch::NoGradGuard no_grad;
  const torch::Tensor context = get_single_context(model, options);
  if (!query.has_evidence() || n == 0) {
    const torch::Tensor noise =
        sample_noise({n, model.noise_features()}, model.tensor_options(), options.generator);
    return {model.weighted_from_noise(query, noise, context).x, n, static_cast<double>(n)};
  }
  const NoiseSampler noise(model, {.generator = options.generator});
  EstimateAccumulator accumulator(Estimator::kLogMean, 1);
  RejectionSampler sampler(n);
  for (std::optional<int64_t> target_draws = std::max(n, kMinDraws); target_draws;) {
    while (accumulator.draw_count() < *target_draws) {
      const WeightedDraws draws = model.weighted_from_noise(
          query, noise.sample_rows(*target_draws - accumulator.draw_count()), context);
      accumulator.add({torch::ones_like(draws.log_weight), draws.log_weight});
      sampler.add(draws, options.generator);
    }
    const torch::Tensor x = sampler.get_accepted();
    const Estimate weights = accumulator.compute_estimate();
    const double growth = std::max(static_cast<double>(n) / std::max(static_cast<double>(x.size(0)), 0.5),
                                   kMinEffectiveDraws / std::max(weights.effective_samples, 1.0));
    if (growth <= 1) return {x, accumulator.draw_count(), weights.effective_samples, weights.pareto_k};
    target_draws = compute_next_target(accumulator.draw_count(), growth, options.max_samples);
  }
  throw_unlikely_evidence(accumulator.compute_estimate(), options);
}

}  // namespace dgm::montecarlo
