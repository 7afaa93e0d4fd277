#include "train/ensemble/member_selection.h"

#include <algorithm>

#include "core/tensors.h"
#include "distributions/formulas.h"

namespace dgm {
namespace {

/// Returns the mixture weights that maximize the likelihood of `scores` [rows, models], by EM. A pseudocount
/// per model regularizes them, since a uniform mixture of good models nearly always beats the best one.
torch::Tensor fit_ensemble_weights(const torch::Tensor& scores, const torch::Tensor& row_weights) {
  constexpr int kIterations = 100;
  const double pseudocount = 1 / static_cast<double>(scores.size(0));
  const torch::Tensor likelihoods = scores.softmax(1).nan_to_num();
  torch::Tensor weights = at::ones_like(likelihoods[0]);
  for (int i = 0; i < kIterations; ++i) {
    weights =
        weights * (row_weights / likelihoods.mv(weights).clamp_min(1e-300)).matmul(likelihoods) + pseudocount;
    weights /= weights.sum();
  }
  return weights;
}

}  // namespace

MemberSelection select_members(const torch::Tensor& scores, const torch::Tensor& row_weights,
                               double min_weight) {
  std::vector<int64_t> indices(std::from_range, std::views::iota(int64_t{0}, scores.size(1)));
  while (true) {
    const torch::Tensor kept_scores = scores.index_select(1, torch::tensor(indices));
    const torch::Tensor weights = fit_ensemble_weights(kept_scores, row_weights);
    const torch::Tensor mixture_scores = (kept_scores + weights.log()).logsumexp(1);
    const torch::Tensor best_gains = kept_scores.select(1, weights.argmax().item<int64_t>()) - mixture_scores;
    const bool is_best_better =
        (best_gains.dot(row_weights) > best_gains.std(false) * row_weights.norm()).item<bool>();
    if (indices.size() == 1 || !(is_best_better || weights.min().item<double>() < min_weight))
      return {indices, weights, -mixture_scores.dot(row_weights).item<double>()};
    indices.erase(indices.begin() + weights.argmin().item<int64_t>());
  }
}

torch::Tensor measure_imputation_errors(const Model& imputer, const Dataset& rows) {
  constexpr int64_t kDraws = 16;
  constexpr double kHiddenFraction = 0.25;
  constexpr double kMaxError = 25;  // features have about unit scale
  const Variables& variables = imputer.variables();
  const int64_t max_rows = std::clamp<int64_t>(3000 / variables.features, 8, 1000);
  // Few rows are each tried with several masks.
  const int64_t mask_count = std::clamp<int64_t>(max_rows / rows.rows(), 1, 8);
  const Dataset sample = rows.slice(0, max_rows).map_tensors([&](const torch::Tensor& part) {
    return part.repeat_interleave(mask_count, 0);
  });
  const at::Generator generator = make_generator(0);
  // A column that is never missing may explain which rows have the others, and hiding it would reward that
  // bias.
  const torch::Tensor is_incomplete = rows.x.isnan().any(0).cpu();
  const torch::Tensor is_hidden =
      (torch::rand(sample.x.sizes(), generator) < kHiddenFraction) & (is_incomplete | ~is_incomplete.any());
  for (const int64_t feature : variables.gated)
    is_hidden.select(1, feature).copy_(is_hidden.select(1, feature - 1));
  const torch::Tensor noise =
      sample_noise({sample.rows(), kDraws, imputer.noise_features()}, sample.x.options(), generator);
  const torch::Tensor draws =
      imputer
          .complete(sample.x.masked_fill(is_hidden.to(sample.x.device()), std::nan("")), noise,
                    sample.context)
          .x.flatten(0, 1);
  const torch::Tensor expected = repeat_rows(sample.x, kDraws);
  std::vector<torch::Tensor> feature_errors;
  for (int64_t feature = 0; feature < variables.features; ++feature) {
    const auto encode = [&](const torch::Tensor& x) {
      return formulas::one_hot_encode(
          x.narrow(1, feature, 1).masked_fill(expected.narrow(1, feature, 1).isnan(), 0),
          {variables.categories.empty() ? 0 : variables.categories[feature]});
    };
    const torch::Tensor errors =
        (encode(draws) - encode(expected)).unflatten(0, {-1, kDraws}).mean(1).square();
    feature_errors.push_back(errors.nan_to_num(kMaxError).clamp_max(kMaxError).sum(1));
  }
  return at::stack(feature_errors, 1).unflatten(0, {-1, mask_count}).mean(1).to(torch::kCPU, torch::kDouble);
}

// Gains are relative to each feature's error. Otherwise the noise of unpredictable features would hide them.
double compute_gain_z_score(const torch::Tensor& baseline_errors, const torch::Tensor& errors) {
  constexpr double kNegligibleError = 0.005;
  const torch::Tensor gains =
      ((baseline_errors - errors) / ((baseline_errors + errors).mean(0) + kNegligibleError)).mean(1);
  return (gains.mean() / gains.std(false)).item<double>() * std::sqrt(gains.size(0));
}

}  // namespace dgm
