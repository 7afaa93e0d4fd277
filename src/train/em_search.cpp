#include "train/em_search.h"

#include <torch/utils.h>

#include <cmath>

#include "core/rows.h"
#include "dgm/montecarlo/moments.h"
#include "train/model_loss.h"

namespace dgm {
namespace {

constexpr int64_t kMaxIterations = 500;
constexpr int64_t kMinBudgetedIterations = 15;
constexpr int64_t kDefaultComponents = 16;
constexpr int64_t kDefaultRestarts = 3;
constexpr int64_t kDefaultPatience = 10;
// Regularization can lower the likelihood, which ends a run only after this many iterations.
constexpr int64_t kMinEpochsAfterLoss = 15;

// The minimum gain per iteration in nats per row, for a candidate and for the final EM run.
constexpr double kCoarseTolerance = 5e-4;
constexpr double kFineTolerance = 1e-5;

/// Returns the next component count to try: steps of 1 up to 10, and then a factor of 4/3.
int64_t get_next_size(int64_t components) { return components < 10 ? components + 1 : components * 4 / 3; }

/// Copies `gaussians` to the layout that a checkpoint restores, since strides affect a product's rounding.
Gaussians clone_contiguous(Gaussians gaussians) {
  for (torch::Tensor* tensor :
       {&gaussians.log_weights, &gaussians.means, &gaussians.whiteners, &gaussians.tables}) {
    if (tensor->defined()) *tensor = tensor->clone(at::MemoryFormat::Contiguous);
  }
  return gaussians;
}

}  // namespace

struct EmSearch::Rows {
  /// If `rows` is a subset of `parent`, it inherits the parent's resolution.
  Rows(const Dataset& rows, const EmSearch& search, const Rows* parent = nullptr)
      : data(rows),
        joint(search.model_->to_mixture_rows(rows.x, rows.context)),
        resolution(parent != nullptr ? parent->resolution : Resolution(joint.v, search.model_->context())),
        em(search.options_->team.size > 1 ? make_em_rows(search.options_->team.get_shard(rows), search)
                                          : make_em_rows(joint, rows.weight, search)),
        sample_size(std::max(data.total_weight(), static_cast<double>(data.rows())) /
                    search.rows_per_subject_) {
    if (!rows.log_det.defined()) return;
    log_det = (rows.weight.defined() ? rows.log_det * rows.weight : rows.log_det)
                  .sum(torch::kDouble)
                  .item<double>() /
              rows.total_weight();
  }

  EmSolver make_em_rows(const MixtureRows& rows, const torch::Tensor& weight, const EmSearch& search) const {
    const MixtureOptions& settings = search.settings_;
    return {rows,
            weight,
            resolution,
            settings.components > 0 ? settings.components : kDefaultComponents,
            is_diagonal(settings.covariance),
            search.rows_per_subject_};
  }

  EmSolver make_em_rows(const Dataset& rows, const EmSearch& search) const {
    return make_em_rows(search.model_->to_mixture_rows(rows.x, rows.context), rows.weight, search);
  }

  Dataset data;
  MixtureRows joint;
  Resolution resolution;
  EmSolver em;  ///< This rank's shard.
  /// The sample size for BIC: the total weight, but at least the row count, since weights may be normalized.
  double sample_size;
  double log_det = 0;
  bool includes_spill = false;
};

EmSearch::EmSearch(GaussianMixture& model, const TrainOptions& options, at::Generator generator,
                   const Stage& stage)
    : model_(&model),
      options_(&options),
      fixed_epochs_(options.epochs && options.valid_fraction == 0),
      settings_(model.mixture_options()),
      generator_(std::move(generator)),
      stage_(stage),
      monitor_(options, stage.previous_elapsed_seconds()) {}

EmSearch& EmSearch::set_source(const PreprocessedDataset& rows,
                               std::function<Dataset(const Dataset&)> adapt) {
  if (rows.has_spilled()) spill_ = &rows;
  rows_per_subject_ = rows.rows_per_subject;
  adapt_ = std::move(adapt);
  return *this;
}

EmSearch& EmSearch::set_budget(double cost) {
  budget_ = cost;
  return *this;
}

torch::Tensor EmSearch::compute_outlier_threshold(const GaussianMixture& model, const torch::Tensor& scores) {
  return scores.nanmedian() - (20 + 2 * model.features());
}

// Scores are clamped at the outlier threshold, since one outlier could otherwise dominate the comparison.
EmSearch::Trial EmSearch::evaluate_trial(const Gaussians& gaussians, double training_loss,
                                         const Dataset& valid) {
  model_->set_gaussians(gaussians);
  if (valid.rows() == 0) return {gaussians, training_loss};

  const torch::Tensor log_prob =
      options_->team.broadcast(model_->log_prob(valid.x, valid.context).to(torch::kDouble));
  const torch::Tensor weights =
      valid.weight.defined() ? valid.weight / valid.weight.mean() : at::ones_like(log_prob);
  const torch::Tensor scores = at::fmax(log_prob, compute_outlier_threshold(*model_, log_prob)) * weights;
  const torch::Tensor unclamped = (valid.log_det.defined() ? log_prob + valid.log_det : log_prob) * weights;
  return {gaussians, -scores.mean().item<double>(), -unclamped.mean().item<double>(), scores};
}

EmSolver::Iteration EmSearch::run_iteration(const Gaussians& gaussians, Rows& rows) const {
  if (!rows.includes_spill && options_->team.size == 1)
    return rows.em.run_iteration(gaussians, settings_.covariance);
  return rows.em.run_iteration(gaussians, settings_.covariance, [&](torch::Tensor totals) {
    for (int64_t i = 0; rows.includes_spill && i < spill_->window_count(); ++i) {
      const Dataset spilled_rows = adapt_(spill_->load_spilled_window(i, 0, make_generator(i)));
      if (spilled_rows.rows() == 0) continue;
      EmSolver window = rows.make_em_rows(spilled_rows, *this);
      if (rows.em.dtype() == torch::kDouble) window.promote_to_float64();
      totals += window.compute_statistics(gaussians);
    }
    return options_->team.sum(totals);
  });
}

EmSearch::Trial EmSearch::run_em(Gaussians gaussians, Rows& rows, const Dataset& valid, double tolerance) {
  Progress& progress = monitor_.progress;
  // The longest run may exceed its budget, since most converge well within it.
  const double affordable_epochs =
      1.5 * count_affordable_passes(rows) / static_cast<double>(gaussians.components());
  const int64_t epochs = options_->epochs.value_or(
      std::llround(std::clamp<double>(affordable_epochs, kMinBudgetedIterations, kMaxIterations)));
  Trial best{gaussians, std::numeric_limits<double>::infinity()};
  double last_loss = std::numeric_limits<double>::infinity();
  int64_t epoch = 0;
  int64_t best_epoch = 0;
  bool is_f64 = rows.em.dtype() == torch::kDouble;
  stop_reason_.clear();

  Stage stage = stage_.make_child(fmt::format("climb {}", em_run_count_++));
  const auto serialize = [&, earlier_checks = monitor_.check_count()](StageRecord& record) {
    for (Gaussians* state : {&gaussians, &best.gaussians})
      record(state->log_weights, state->means, state->whiteners, state->tables);
    monitor_.serialize(record, earlier_checks);
    record(best.loss, last_loss, epoch, best_epoch, is_f64, stop_reason_);
  };
  if (stage.restore_state(serialize)) best = evaluate_trial(best.gaussians, best.loss, valid);
  if (is_f64) rows.em.promote_to_float64();

  progress.total_steps = progress.step - epoch + epochs;
  while (stop_reason_.empty() && !monitor_.is_stopped()) {
    const EmSolver::Iteration iteration = run_iteration(gaussians, rows);
    gaussians = clone_contiguous(iteration.next);
    is_f64 = rows.em.dtype() == torch::kDouble;
    progress.loss = -(iteration.log_prob + rows.log_det);
    const Trial trial = evaluate_trial(gaussians, progress.loss, valid);
    progress.valid_loss = trial.valid_loss;
    monitor_.record_steps();
    monitor_.record_check();
    if (++epoch == 1 || !trial.valid_loss || trial.loss < best.loss) {
      best = trial;
      best_epoch = epoch;
    }
    const double gain = std::exchange(last_loss, progress.loss) - progress.loss;
    const bool converged =
        !fixed_epochs_ && gain < tolerance && (gain > -tolerance || epoch >= kMinEpochsAfterLoss);
    const bool stops_early = epoch - best_epoch >= options_->patience.value_or(kDefaultPatience);
    stop_reason_ = converged         ? "EM converged"
                   : stops_early     ? "validation stopped improving"
                   : epoch == epochs ? "all epochs ran"
                                     : "";
    stage.save_state(serialize, /*is_final=*/!stop_reason_.empty() || monitor_.is_stopped());
  }
  return best;
}

EmSearch::Trial EmSearch::search_restarts(int64_t components, Rows& rows, const Dataset& valid) {
  MixtureOptions options = settings_;
  options.components = components;
  // k-means makes the initializations similar, so odd restarts skip it.
  const auto run_restart = [&](int64_t restart) {
    return run_em(initialize_gaussians(rows.joint, rows.data.weight, options, rows.resolution, generator_,
                                       restart % 2 == 0 ? kKmeansSteps : 0),
                  rows, valid, kCoarseTolerance);
  };
  const int64_t restart_count = settings_.restarts > 0 ? settings_.restarts
                                : fixed_epochs_        ? 1
                                                       : kDefaultRestarts;
  Trial best = run_restart(0);
  for (int64_t restart = 1; restart < restart_count && components > 1 && !monitor_.is_stopped(); ++restart) {
    if (const Trial trial = run_restart(restart); trial.loss < best.loss) best = trial;
  }
  return best;
}

double EmSearch::count_affordable_passes(const Rows& rows) const {
  constexpr double kIncompleteSlowdown = 4;
  const auto width = static_cast<double>(rows.joint.v.size(1));
  const double term_cost = (200 + 5 * width * (is_diagonal(settings_.covariance) ? 2 : width + 6)) *
                           (contains_nan(rows.joint.v) ? kIncompleteSlowdown : 1);
  const int64_t row_count = rows.includes_spill ? spill_->size() : rows.data.rows();
  return budget_.value_or(HUGE_VAL) / (static_cast<double>(row_count) * term_cost);
}

int64_t EmSearch::get_max_size(const Rows& rows, const Rows& final_rows) const {
  constexpr double kMaxComponents = 256;
  constexpr double kTypicalIterations = 40;
  constexpr double kMinFinalIterations = 10;
  return static_cast<int64_t>(std::min({kMaxComponents, static_cast<double>(rows.data.rows()) / 4,
                                        count_affordable_passes(rows) / kTypicalIterations,
                                        count_affordable_passes(final_rows) / kMinFinalIterations}));
}

// A larger mixture must be significantly better on `valid`, or by BIC if `valid` is empty. The search ends
// when doubling the component count gives no improvement.
EmSearch::Trial EmSearch::search_sizes(Rows& rows, const Dataset& valid, int64_t max_size) {
  constexpr double kMinGain = 0.01;
  const auto compute_scores = [&](const Trial& trial) {
    if (valid.rows() > 0) return trial.scores;
    model_->set_gaussians(trial.gaussians);
    const double penalty = static_cast<double>(model_->count_free_parameters()) * std::log(rows.sample_size) /
                           (2 * rows.sample_size);
    return torch::full({1}, -trial.loss - penalty, torch::kDouble);
  };
  Trial best = search_restarts(1, rows, valid);
  torch::Tensor best_scores = compute_scores(best);
  double max_gain = 0;        // over `best`
  int64_t max_gain_size = 1;  // the component count with `max_gain`
  for (int64_t size = 2; size <= std::min(max_size, 2 * max_gain_size + 3) && !monitor_.is_stopped();
       size = budget_ && size >= 3 ? std::clamp(max_size, size * 3 / 2, 2 * size) : get_next_size(size)) {
    const Trial trial = search_restarts(size, rows, valid);
    const torch::Tensor scores = compute_scores(trial);
    const montecarlo::Moments gain(scores - best_scores);
    const auto mean = gain.mean().item<double>();
    if (mean > max_gain) max_gain_size = size;
    max_gain = std::max(max_gain, mean);
    if (mean > (valid.rows() > 0 ? std::fmax(gain.std_error().item<double>(), kMinGain) : 0)) {
      best = trial;
      best_scores = scores;
      max_gain = 0;
    }
  }
  return best;
}

Progress EmSearch::run(const Dataset& train_rows, const Dataset& valid, const Dataset& all_rows) {
  constexpr int64_t kSampleRows = 50'000;  // sufficient to rank the restarts
  const torch::NoGradGuard no_grad;
  const Dataset& final_data = all_rows.rows() > 0 ? all_rows : train_rows;
  Rows final_rows(final_data, *this);
  final_rows.includes_spill = spill_ != nullptr;
  if (spill_ != nullptr)
    final_rows.sample_size = static_cast<double>(spill_->size()) * std::max(spill_->mean_weight(), 1.0);

  std::optional<Trial> best;
  const bool needs_search = !model_->is_initialized();
  if (needs_search) {
    Dataset subset = train_rows;
    if (!fixed_epochs_ && subset.rows() > 2 * kSampleRows)
      subset =
          subset.select(torch::randperm(subset.rows(), generator_, torch::kLong).slice(0, 0, kSampleRows));
    const bool reuses_rows = subset.rows() == final_data.rows() && (spill_ == nullptr || fixed_epochs_);
    Rows search_rows = reuses_rows ? final_rows : Rows(subset, *this, &final_rows);
    best = settings_.components > 0 ? search_restarts(settings_.components, search_rows, valid)
                                    : search_sizes(search_rows, valid, get_max_size(search_rows, final_rows));
  } else {
    best = Trial{model_->get_gaussians().to(model_->tensor_options().dtype(torch::kDouble)), 0};
  }
  Progress& progress = monitor_.progress;
  if (!monitor_.is_stopped() && !(needs_search && fixed_epochs_)) {
    // Without held-out rows, a coarse tolerance keeps the result close to the validated solution.
    const bool trains_on_valid = all_rows.rows() > 0 && valid.rows() > 0;
    const Trial final_trial =
        run_em(best->gaussians, final_rows, trains_on_valid ? Dataset() : valid,
               trains_on_valid || (budget_ && best->gaussians.components() == 1) ? kCoarseTolerance
                                                                                 : kFineTolerance);
    best->gaussians = final_trial.gaussians;
    if (!trains_on_valid) best->valid_loss = final_trial.valid_loss;
  }
  model_->set_gaussians(best->gaussians);
  if (spill_ == nullptr) progress.loss = ModelLoss(*model_).compute_mean(final_data, options_->team).value();
  progress.best_valid_loss = best->valid_loss;
  model_->fit_statistics_.copy_(torch::tensor({final_rows.sample_size, -progress.loss}, torch::kDouble));
  if (!monitor_.is_stopped()) progress.stop_reason = stop_reason_;
  monitor_.notify(&Callback::on_end);
  return progress;
}

}  // namespace dgm
