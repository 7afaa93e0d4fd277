#include "train/gradient_trainer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/tensors.h"
#include "dgm/factorized/bayes_net.h"
#include "train/model_loss.h"
#include "train/training_run.h"

namespace dgm {
namespace {

/// Weight decay acts as a prior, whose effect on the mean loss is inversely proportional to `row_count`.
double choose_weight_decay(const Model& model, int64_t row_count) {
  const double factor = model.get_traits().weight_decay_factor;
  return std::min(0.1 * std::sqrt(factor), factor * 500 / static_cast<double>(row_count));
}

/// Maximizes the objective on `rows`. `valid` may be empty.
Progress run_descent(Model& model, const PreprocessedDataset& rows, const Dataset& valid,
                     const TrainOptions& options, const at::Generator& generator, const Stage& stage) {
  Schedule schedule = make_schedule(model, rows, options);
  schedule.warmup_steps = std::min(model.get_traits().warmup_steps, schedule.total_steps / 10);
  BatchLoader batches(rows, model, schedule.steps_per_epoch, draw_seed(generator), options.team);
  MinibatchProblem problem(ModelLoss(model, options.objective, rows.size()), batches, valid,
                           schedule.warmup_steps, options.team);
  TrainOptions resolved = options;
  resolved.weight_decay = options.weight_decay.value_or(choose_weight_decay(model, rows.size()));
  return GradientDescent(model, problem, schedule, resolved, stage).run();
}

void initialize_from_sample(Model& model, const PreprocessedDataset& rows) {
  const int64_t sample_size = std::max<int64_t>(4096, (1 << 22) / model.features());
  Dataset sample =
      rows.rows().map_tensors([&](const torch::Tensor& part) { return subsample_rows(part, sample_size); });
  if (!model.abilities().missing) sample = rows.complete_rows(sample, make_generator(0));
  model.initialize(sample.x, sample.context);
}

/// Fits `network` by stochastic EM. The last M-step pools several completions, which reduces its Monte Carlo
/// error.
void fit_linear_to_incomplete_rows(BayesNet& network, const TrainingRun& run) {
  constexpr int64_t kIterations = 24;
  const Dataset& rows = run.all_rows.rows();
  const int64_t pooled_count = std::clamp<int64_t>((1 << 18) / rows.rows(), 1, kIterations / 2);
  Dataset completed = run.all_rows.complete_rows(rows, run.generator);
  std::vector<Dataset> completions;
  for (int64_t i = 0; i < kIterations; ++i) {
    network.fit_linear(completed.x, rows.context, rows.weight);
    completed.x = run.all_rows.missing_value_sampler->resample(network, rows, completed.x, run.generator);
    if (i >= kIterations - pooled_count) completions.push_back(completed);
  }
  const Dataset pooled = Dataset::concat(completions);
  network.fit_linear(pooled.x, pooled.context, pooled.weight);
}

class GradientTrainer : public Trainer {
 public:
  bool supports(const Model& /*model*/) const override { return true; }

  Progress fit(Model& model, TrainingRun& run) const override {
    run.split_validation_rows();
    if (!model.abilities().missing) run.require_complete_rows();
    initialize_from_sample(model, run.all_rows);
    return run_descent(model, run.training_rows, run.validation_rows, run.options, run.generator,
                       run.get_stage());
  }
};

class ClosedFormTrainer : public GradientTrainer {
 public:
  bool learns_from_all_rows() const override { return true; }
  bool supports(const Model& model) const override {
    const auto* network = model.as<BayesNet>();
    return network != nullptr && network->is_linear();
  }

  Progress fit(Model& model, TrainingRun& run) const override {
    const Dataset& rows = run.all_rows.rows();
    auto& network = static_cast<BayesNet&>(model);
    run.require_complete_rows();
    initialize_from_sample(model, run.all_rows);
    has_missing_values(rows) ? fit_linear_to_incomplete_rows(network, run)
                             : network.fit_linear(rows.x, rows.context, rows.weight);
    // The solution for the rows in memory only initializes a run on all rows.
    if (run.all_rows.has_spilled()) return GradientTrainer::fit(model, run);
    Monitor monitor(run.options);
    monitor.progress.loss =
        ModelLoss(model)
            .compute_mean(run.all_rows.complete_rows(rows, run.generator), run.options.team)
            .value();
    monitor.progress.valid_loss = ModelLoss(model).compute_mean(run.validation_rows, run.options.team);
    monitor.progress.stop_reason = "the likelihood has a single maximum";
    monitor.record_check();
    monitor.notify(&Callback::on_end);
    return monitor.progress;
  }
};

}  // namespace

int64_t choose_batch_size(int64_t row_count) {
  const auto root = static_cast<uint64_t>(std::sqrt(static_cast<double>(row_count)));
  return std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(2 * root)), 32, 1024);
}

Schedule make_schedule(const Model& model, const PreprocessedDataset& rows, const TrainOptions& options) {
  const int64_t batch_size =
      options.batch_size.value_or(choose_batch_size(rows.size()) * model.get_traits().batch_factor);
  const int64_t epoch_steps = std::max((rows.size() - 1) / batch_size + 1, rows.window_count());
  const int64_t default_epochs = (std::clamp<int64_t>(200 * epoch_steps, 4000, 30'000) - 1) / epoch_steps + 1;
  return {.total_steps = options.epochs.value_or(default_epochs) * epoch_steps,
          .steps_per_epoch = epoch_steps,
          .check_interval = std::min<int64_t>(epoch_steps, 500),
          .patience = options.patience ? *options.patience * epoch_steps
                                       : std::clamp<int64_t>(15 * epoch_steps, 300, 5000)};
}

Progress Trainer::fit_member(Model& model, const MemberRun& run) const {
  initialize_from_sample(model, run.rows);
  return run_descent(model, run.rows, run.validation_rows, run.options, run.generator, run.stage);
}

int64_t count_refinement_epochs(const Progress& first_fit) {
  const double best_epoch =
      static_cast<double>(first_fit.best_step) / static_cast<double>(first_fit.steps_per_epoch);
  return std::llround(std::ceil(kRefinementFraction * best_epoch + 0.01));
}

void Trainer::refine_member(Model& model, const MemberRun& run, const Progress& first_fit) const {
  TrainOptions options = run.options;
  options.epochs = count_refinement_epochs(first_fit);
  options.learning_rate /= 2;
  run_descent(model, run.rows, {}, options, run.generator, run.stage);
}

const Trainer& get_gradient_trainer() {
  static const GradientTrainer trainer;
  return trainer;
}

const Trainer& get_closed_form_trainer() {
  static const ClosedFormTrainer trainer;
  return trainer;
}

}  // namespace dgm
