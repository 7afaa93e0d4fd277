#include "train/ensemble/ensemble_search.h"

#include <torch/utils.h>

#include <algorithm>

#include "core/checks.h"
#include "core/tensors.h"
#include "ensemble/linearized_imputer.h"
#include "ensemble/member_names.h"
#include "train/ensemble/factor_search.h"
#include "train/ensemble/step_cost.h"
#include "train/gradient_trainer.h"

namespace dgm {

EnsembleSearch::EnsembleSearch(Ensemble& ensemble, TrainingRun& run)
    : ensemble_(&ensemble),
      run_(&run),
      linearizer_(ensemble.make_identity_map()),
      runner_(run.options, run.get_stage()),
      missing_fraction_(
          subsample_rows(run.training_rows.rows().x).isnan().to(torch::kFloat).mean().item<double>()),
      budget_(choose_search_budget(ensemble.variables(), run.training_rows.size(), 1 - missing_fraction_)) {
  runner_.monitor.progress.steps_per_epoch =
      make_schedule(ensemble, run.training_rows, run.options).steps_per_epoch;
  if (run.table == nullptr || !run.table->columns().scaler()) return;
  // The map's derivative at 0 is 1, so an absent feature adds nothing to its log-determinant.
  const Standardize& scaler = *run.table->columns().scaler();
  const torch::Tensor real_indices = run.table->columns().get_real_features();
  linearizer_->set_shape(linearizer_->knee().index_copy(0, real_indices, scaler.knee()),
                         linearizer_->skew().index_copy(0, real_indices, scaler.skew()));
}

std::vector<std::shared_ptr<Model>> EnsembleSearch::build_candidates() {
  constexpr int64_t kSampleRows = 25'000;
  std::vector<std::shared_ptr<Model>> models = ensemble_->members();
  if (ensemble_->candidate_factory_) {
    const Dataset rows = linearize_rows(run_->training_rows.rows().map_tensors(
        [](const torch::Tensor& part) { return subsample_rows(part, kSampleRows); }));
    const Ensemble::TrainingSample sample{rows.x, rows.context, rows.weight,
                                          run_->training_rows.get_subject_count()};
    const InitScope init_scope(run_->options.seed);
    models.clear();
    for (const Recipe& recipe : ensemble_->candidate_factory_(sample))
      models.push_back(recipe.build(ensemble_->variables()));
    if (const auto recipes = ensemble_->factor_factory_ ? ensemble_->factor_factory_(sample) : std::nullopt)
      ensemble_->add_factors(*recipes);
  }
  if (!can_fit_factors(*run_)) ensemble_->set_factors(nullptr);
  if (ensemble_->factors_)
    factor_budget_ = choose_factor_budget(ensemble_->variables(), run_->training_rows.size());
  if (ensemble_->named_children().contains("imputer")) models.push_back(ensemble_->imputer());
  return models;
}

void EnsembleSearch::add_trials() {
  const std::vector<std::shared_ptr<Model>> models = build_candidates();
  const std::vector<std::string> names = make_member_names(models, /*list_all_options=*/false);
  const std::vector<std::string> full_names = make_member_names(models, /*list_all_options=*/true);
  for (const auto& [index, model] : std::views::enumerate(models)) {
    if (trials_.emplace_back(model, *run_, index, names[index], full_names[index]).takes_gradient_steps() &&
        model->get_traits().needs_affine_columns)
      fail<UsageError>("members: {} cannot have fit=gradient or conditional=linear in an ensemble",
                       names[index]);
    if (!model->abilities().missing) run_->require_complete_rows();
  }
}

Dataset EnsembleSearch::linearize_rows(const Dataset& rows) const {
  if (rows.rows() == 0) return rows;
  const auto [x, log_det] = linearize_features(*linearizer_, Direction::kForward, rows.x);
  return {x, rows.context, rows.weight, rows.log_det.defined() ? rows.log_det + log_det : log_det};
}

Dataset EnsembleSearch::adapt_dataset(const Model& model, const Dataset& rows) const {
  return model.get_traits().needs_affine_columns ? linearize_rows(rows) : rows;
}

torch::Tensor EnsembleSearch::compute_scores(const Trial& trial, const Dataset& rows) const {
  const torch::NoGradGuard no_grad;
  const Dataset adapted = adapt_dataset(*trial.model, rows);
  const torch::Tensor scores =
      run_->options.team.broadcast(trial.model->log_prob(adapted.x, adapted.context).to(torch::kDouble));
  return (adapted.log_det.defined() ? scores + adapted.log_det : scores)
      .cpu()
      .nan_to_num(-1e30, -1e30, -1e30);
}

MemberSelection EnsembleSearch::select_trials(const Trials& trials, double min_weight) const {
  const Dataset& valid = run_->validation_rows;
  if (valid.rows() == 0)
    return {{std::from_range, std::views::iota(int64_t{0}, std::ssize(trials))},
            torch::ones({std::ssize(trials)}),
            std::nan("")};
  return select_members(
      at::stack(std::vector(std::from_range, std::views::transform(trials, &Trial::scores)), 1),
      normalize_weights(valid.x, valid.weight).cpu(), min_weight);
}

void EnsembleSearch::fit_trials(const Trials& trials, const std::string& round_name, double later_cost) {
  constexpr double kEmBudgetFraction = 0.05;
  runner_.run_round(trials, run_->training_rows, later_cost, [&](Trial& trial, const TrainOptions& options) {
    const auto adapt_rows = [&](const Dataset& rows) { return adapt_dataset(*trial.model, rows); };
    const Dataset& valid =
        trial.model->abilities().missing ? run_->observed_validation_rows : run_->validation_rows;
    const MemberRun member_run{run_->training_rows,
                               adapt_rows(valid),
                               options,
                               make_generator(derive_seed(options.seed, trial.result.step)),
                               trial.stage.make_child(round_name),
                               adapt_rows,
                               kEmBudgetFraction * budget_};
    trial.run_round(member_run);
    if (trial.error_message.empty() && valid.rows() > 0)
      trial.scores = compute_scores(trial, run_->validation_rows);
  });
}

// The networks compete only with each other, since EM has already converged.
EnsembleSearch::Trials EnsembleSearch::select_survivors(const Trials& networks) const {
  constexpr double kMinWeight = 0.26;
  if (networks.empty()) return {};
  const MemberSelection selection = select_trials(networks, kMinWeight);
  for (const int64_t index : selection.indices)
    networks[index]->budget_share = 1 / static_cast<double>(selection.indices.size());
  // An imputer needs training even if it is a poor density, and more if the table itself needs it.
  const double imputer_share = std::min(0.5, 0.15 + 3 * missing_fraction_);
  Trials survivors;
  double total = 0;
  for (Trial* trial : networks) {
    if (trial->predicts_missing_values()) trial->budget_share = std::max(trial->budget_share, imputer_share);
    if (trial->budget_share > 0) total += survivors.emplace_back(trial)->budget_share;
  }
  for (Trial* trial : survivors) trial->budget_share /= total;
  return survivors;
}

Trial* EnsembleSearch::select_imputer(const Trials& trials, const Trials& members) const {
  const auto supports_missing = [](const Trial* trial) { return trial->model->abilities().missing; };
  const std::optional<Recipe>& recipe = ensemble_->recipe();
  if (!ensemble_->candidate_factory_ && ensemble_->imputer()) {
    const auto chosen = std::ranges::find(trials, ensemble_->imputer(), &Trial::model);
    if (chosen != trials.end() &&
        ((*chosen)->predicts_missing_values() || std::ranges::contains(members, *chosen)))
      return *chosen;
  }
  if ((recipe && recipe->options.has("imputer") && recipe->options.choice("imputer") == "none") ||
      (std::ranges::none_of(trials, &Trial::predicts_missing_values) &&
       !std::ranges::all_of(members, supports_missing)))
    return nullptr;
  Trials imputers = trials;
  std::erase_if(imputers, [&](Trial* trial) {
    return !trial->predicts_missing_values() &&
           !(supports_missing(trial) && std::ranges::contains(members, trial));
  });
  const Dataset& valid = run_->observed_validation_rows;
  if (imputers.size() == 1 || valid.rows() == 0) return imputers.front();
  // On few rows a network shrinks towards the marginals, which biases estimates from imputed tables. So it
  // must be significantly better than a Gaussian mixture. On more rows it wins a tie, since it generalizes
  // better to the kinds of row in which a column is seldom observed.
  const double network_z_score = run_->all_rows.get_subject_count() < 1000 ? 2 : -1;
  std::ranges::stable_sort(imputers, {}, &Trial::takes_gradient_steps);
  Trial* best = nullptr;
  torch::Tensor best_errors;
  for (Trial* trial : imputers) {
    const torch::Tensor errors = run_->options.team.broadcast(
        trial->model->get_traits().needs_affine_columns
            ? measure_imputation_errors(LinearizedImputer(trial->model, linearizer_), valid)
            : measure_imputation_errors(*trial->model, valid));
    const double min_z_score = trial->takes_gradient_steps() ? network_z_score : 0;
    if (best != nullptr && !(compute_gain_z_score(best_errors, errors) > min_z_score)) continue;
    best = trial;
    best_errors = errors;
  }
  return best;
}

void EnsembleSearch::refine_trials(const Trials& trials) {
  for (Trial* trial : trials)
    trial->planned_epochs = trial->takes_gradient_steps() ? count_refinement_epochs(trial->result) : 0;
  runner_.run_round(trials, run_->all_rows, 0, [&](Trial& trial, const TrainOptions& options) {
    const auto adapt_rows = [&](const Dataset& rows) { return adapt_dataset(*trial.model, rows); };
    trial.trainer->refine_member(*trial.model,
                                 {run_->all_rows,
                                  {},
                                  options,
                                  make_generator(options.seed + 1),
                                  trial.stage.make_child("finish"),
                                  adapt_rows},
                                 trial.result);
  });
}

bool EnsembleSearch::will_refine() const {
  return !run_->has_explicit_validation() && run_->all_rows.size() > run_->training_rows.size();
}

bool EnsembleSearch::is_deferred(const Trial& trial) const {
  constexpr int64_t kFirstCopies = 2;
  return !trial.takes_gradient_steps() &&
         std::count_if(trials_.data(), &trial, std::bind_front(&Trial::has_same_recipe, &trial)) >=
             kFirstCopies;
}

void EnsembleSearch::run_deferred_trials(const Trials& finished) {
  constexpr double kMinWeight = 0.33;
  if (finished.empty() || runner_.monitor.is_stopped()) return;
  const MemberSelection selection = select_trials(finished, 0);
  Trials deferred;
  for (Trial& trial : trials_) {
    double weight = 0;
    for (const auto& [index, member_weight] :
         std::views::zip(selection.indices, to_vector(selection.weights)))
      weight += trial.has_same_recipe(*finished[index]) ? member_weight : 0;
    if (is_deferred(trial) && weight >= kMinWeight) deferred.push_back(&trial);
  }
  fit_trials(deferred, "first", factor_budget_);
}

EnsembleSearch::Trials EnsembleSearch::run_race() {
  constexpr double kFirstRoundFraction = 0.15;
  const auto select_trials_if = [&](const auto& predicate) {
    Trials selected;
    for (Trial& trial : trials_) {
      if (trial.error_message.empty() && predicate(trial)) selected.push_back(&trial);
    }
    return selected;
  };
  const auto is_network = std::mem_fn(&Trial::takes_gradient_steps);
  const Trials networks = select_trials_if(is_network);
  const auto network_count = static_cast<double>(networks.size());
  // A short run cannot rank networks that differ only in their seeds.
  const auto differs_from_first = [&](const Trial* trial) {
    return !trial->has_same_recipe(*networks.front());
  };
  const bool has_race = std::ranges::any_of(networks, differs_from_first) && !run_->options.epochs &&
                        run_->validation_rows.rows() > 0;
  const double first_cost = has_race ? kFirstRoundFraction * budget_ : 0;
  const double refinement_cost =
      will_refine() ? budget_ * kRefinementFraction / (1 + kRefinementFraction) : 0;

  const Trials first_round = select_trials_if(
      [&](const Trial& trial) { return is_network(trial) ? has_race : !is_deferred(trial); });
  for (Trial* trial : first_round)
    trial->plan_epochs(first_cost / std::max(network_count, 1.0), run_->options);
  fit_trials(first_round, "first", network_count > 0 ? budget_ - first_cost + factor_budget_ : 0);

  const Trials survivors =
      has_race ? select_survivors(select_trials_if(is_network)) : select_trials_if(is_network);
  for (Trial* trial : survivors)
    trial->plan_epochs(
        (budget_ - first_cost - refinement_cost) * (has_race ? trial->budget_share : 1 / network_count),
        run_->options);
  if (!has_race || !runner_.monitor.is_stopped())
    fit_trials(survivors, "second", refinement_cost + factor_budget_);
  run_deferred_trials(select_trials_if([&](const Trial& trial) { return !is_deferred(trial); }));
  return select_trials_if([&](const Trial& trial) { return !is_deferred(trial) || trial.result.step > 0; });
}

void EnsembleSearch::record_results(const Trials& trials, const Trials& members,
                                    const MemberSelection& selection) {
  constexpr int64_t kSampleRows = 1024;
  Progress& progress = runner_.monitor.progress;
  for (const Trial* trial : trials) {
    progress.skipped_steps += trial->result.skipped_steps;
    // EM curves are omitted, since their many restarts would obscure the others.
    if (trial->takes_gradient_steps())
      progress.curves.push_back({trial->name, trial->result.curves.front().points});
  }
  const PreprocessedDataset& rows = run_->training_rows;
  const Dataset sample = rows.complete_rows(
      rows.rows().map_tensors([](const torch::Tensor& part) { return subsample_rows(part, kSampleRows); }),
      make_generator(0));
  std::vector<torch::Tensor> scores;
  for (const Trial* trial : members) scores.push_back(compute_scores(*trial, sample));
  const torch::Tensor log_weights = (selection.weights / selection.weights.sum()).log();
  progress.loss = -(at::stack(scores, 1) + log_weights)
                       .logsumexp(1)
                       .dot(normalize_weights(sample.x, sample.weight).cpu())
                       .item<double>();
  if (!std::isnan(selection.loss)) progress.best_valid_loss = progress.valid_loss = selection.loss;
  progress.best_step = progress.step;
}

Progress EnsembleSearch::run() {
  constexpr double kMinWeight = 0.05;  // a member with less weight does not justify its run time
  add_trials();
  const Trials trials = run_race();
  if (trials.empty()) fail("{}", trials_.front().error_message);
  const MemberSelection selection = select_trials(trials, kMinWeight);
  const Trials members(std::from_range,
                       std::views::transform(selection.indices, [&](int64_t i) { return trials[i]; }));
  Trial* const imputer = select_imputer(trials, members);
  Trials kept = members;
  if (imputer != nullptr && !std::ranges::contains(kept, imputer)) kept.push_back(imputer);
  Monitor& monitor = runner_.monitor;
  ensemble_->set_members({std::from_range, std::views::transform(members, &Trial::model)}, selection.weights,
                         *linearizer_, imputer != nullptr ? imputer->model : nullptr);
  ensemble_->candidate_factory_ = {};
  ensemble_->factor_factory_ = {};
  if (ensemble_->factors_ &&
      !fit_factors(*ensemble_->factors_, *run_, runner_, std::ssize(trials_), factor_budget_))
    ensemble_->set_factors(nullptr);
  run_->calibrate_on_validation_rows();
  if (will_refine() && !monitor.is_stopped()) run_->refine_and_recalibrate([&] { refine_trials(kept); });

  record_results(trials, members, selection);
  monitor.notify(&Callback::on_check);
  if (!monitor.is_stopped()) monitor.progress.stop_reason = "every model was tried";
  monitor.notify(&Callback::on_end);
  return monitor.progress;
}

const Trainer& get_ensemble_trainer() {
  struct EnsembleTrainer : Trainer {
    bool supports(const Model& model) const override { return model.as<Ensemble>() != nullptr; }

    Progress fit(Model& model, TrainingRun& run) const override {
      if (run.options.valid_fraction == 0)
        fail<UsageError>(
            "valid_fraction cannot be 0 for model 'auto', which selects by validation; specify another "
            "model");
      run.split_validation_rows();
      return EnsembleSearch(static_cast<Ensemble&>(model), run).run();
    }
  };
  static const EnsembleTrainer trainer;
  return trainer;
}

}  // namespace dgm
