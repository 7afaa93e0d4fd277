#include "train/ensemble/factor_search.h"

#include <torch/utils.h>

#include "backends/blocks.h"
#include "core/tensors.h"
#include "ensemble/member_names.h"

namespace dgm {
namespace {

/// Returns log p(x) p(context | x) - log q(x | context) as [rows, 1 + draws]: for each of `rows`, and then
/// for draws of the `direct` fit q at its context.
torch::Tensor compute_contrast_ratios(const BayesFactors& factors, const Model& direct, const Dataset& rows) {
  constexpr int64_t kDraws = 127;
  const torch::NoGradGuard no_grad;
  const torch::Tensor draws =
      direct.sample(rows.rows() * kDraws, repeat_rows(rows.context, kDraws), make_generator(0));
  const torch::Tensor x = at::cat({rows.x.unsqueeze(1), draws.unflatten(0, {-1, kDraws})}, 1).flatten(0, 1);
  const torch::Tensor context = repeat_rows(rows.context, kDraws + 1);
  const auto score_block = [&](int64_t first, int64_t end) {
    const Dataset block = Dataset{x, context}.slice(first, end);
    return Tensors{factors.compute_log_joint(block.x, block.context) -
                   direct.log_prob(block.x, block.context)};
  };
  return compute_in_blocks(x, 64, score_block)[0].nan_to_num(-1e30, -1e30, -1e30).view({rows.rows(), -1});
}

// Counting the row's own parameters among the draws makes the gain a lower bound.
bool select_exponent(BayesFactors& factors, const TrainingRun& run) {
  constexpr int64_t kMinRows = 800;
  constexpr double kMinGain = 0.04;  // in nats; less does not justify the slower sampling
  const Dataset rows = run.validation_rows.map_tensors(
      [](const torch::Tensor& part) { return subsample_rows(part, kMinRows); });
  const torch::Tensor ratios = run.options.team.broadcast(compute_contrast_ratios(factors, run.fitted, rows));
  const torch::Tensor exponents = torch::linspace(0.1, 1, 10, ratios.options());
  const torch::Tensor gains =
      (exponents.view({-1, 1, 1}) * ratios).log_softmax(2).select(2, 0) + std::log(ratios.size(1));
  const torch::Tensor weights = normalize_weights(rows.x, rows.weight);
  const auto best = gains.mv(weights).argmax().item<int64_t>();
  factors.exponent().copy_(exponents[best]);
  return gains[best].dot(weights).item<double>() >
         std::max(kMinGain, 2 * (gains[best].std(false) * weights.norm()).item<double>());
}

}  // namespace

bool can_fit_factors(const TrainingRun& run) {
  return run.validation_rows.rows() > 0 && !run.all_rows.has_spilled() &&
         !contains_nan(run.all_rows.rows().x) && !contains_nan(run.observed_validation_rows.x);
}

bool fit_factors(BayesFactors& factors, const TrainingRun& run, TrialRunner& runner, int64_t first_index,
                 double budget) {
  constexpr double kPriorFraction = 0.02;
  if (runner.monitor.is_stopped()) return false;
  std::vector<std::shared_ptr<Model>> models = factors.likelihoods();
  const auto likelihood_count = static_cast<double>(models.size());
  models.push_back(factors.prior());
  const std::vector<std::string> names = make_member_names(models, /*list_all_options=*/true);
  std::vector<Trial> trials;
  for (const auto& [index, model] : std::views::enumerate(models)) {
    const bool is_prior = model == factors.prior();
    const std::string name = (is_prior ? "prior " : "likelihood ") + names[index];
    trials.emplace_back(model, run, first_index + index, name, name)
        .plan_epochs(budget * (is_prior ? kPriorFraction : (1 - kPriorFraction) / likelihood_count),
                     run.options);
  }
  runner.run_round({std::from_range, std::views::transform(trials, [](Trial& trial) { return &trial; })},
                   run.training_rows, 0, [&](Trial& trial, const TrainOptions& options) {
                     const auto arrange_rows = [&](const Dataset& rows) {
                       return trial.model == factors.prior() ? Dataset{rows.x, {}, rows.weight}
                                                             : Dataset{rows.context, rows.x, rows.weight};
                     };
                     const at::Generator generator = make_generator(options.seed);
                     const PreprocessedDataset rows(arrange_rows(run.training_rows.rows()), *trial.model,
                                                    nullptr, generator);
                     trial.run_round({rows, arrange_rows(run.validation_rows), options, generator,
                                      trial.stage, std::identity()});
                   });
  return std::ranges::all_of(trials, &std::string::empty, &Trial::error_message) &&
         select_exponent(factors, run);
}

}  // namespace dgm
