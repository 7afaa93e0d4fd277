#include "dgm/train/train.h"

#include "core/autocast.h"
#include "core/checks.h"
#include "train/training_run.h"

namespace dgm {
namespace {

/// Returns evenly spaced points of `curve`, including the last.
LearningCurve downsample_curve(const LearningCurve& curve) {
  constexpr size_t kMaxPoints = 150;
  const size_t stride = curve.points.size() / kMaxPoints + 1;
  LearningCurve result{curve.model};
  for (size_t i = 0; i < curve.points.size(); ++i) {
    if (i % stride == 0 || i + 1 == curve.points.size()) result.points.push_back(curve.points[i]);
  }
  return result;
}

Progress run_training(Model& model, const Dataset& data, const RowStore* store, const TrainOptions& options) {
  options.check();
  const NoAutocastGuard no_autocast;
  auto* const table = model.as<TableModel>();
  TrainingRun run(model, table, data, store, options);
  const Trainer& trainer = select_trainer(run.fitted);
  if (options.objective && &trainer != &get_gradient_trainer())
    fail<UsageError>("TrainOptions::objective needs a model that trains by gradients, but {} does not",
                     run.fitted.name());
  Progress result = trainer.fit(run.fitted, run);
  if (result.interrupted) run.write_checkpoint();
  run.fit_missingness_model();
  run.complete_calibration(trainer, result);
  if (table != nullptr) {
    table->history.clear();
    for (LearningCurve& curve : result.curves) {
      if (curve.model.empty()) curve.model = table->inner().recipe().value().model;
      table->history.push_back(downsample_curve(curve));
    }
  }
  return result;
}

}  // namespace

const Trainer& select_trainer(const Model& model) {
  for (const Trainer* trainer : {model.recipe() ? model.recipe()->trainer : nullptr, &get_em_trainer(),
                                 &get_closed_form_trainer(), &get_ensemble_trainer()}) {
    if (trainer != nullptr && trainer->supports(model)) return *trainer;
  }
  return get_gradient_trainer();
}

void TrainOptions::check() const {
  constexpr int64_t kMaxEpochs = 1'000'000'000;
  if (epochs) check_between("epochs", *epochs, 1, kMaxEpochs);
  if (patience) check_between("patience", *patience, 1, kMaxEpochs);
  if (batch_size) check_positive("batch_size", *batch_size);
  if (max_seconds) check_positive("max_seconds", *max_seconds);
  check_positive("learning_rate", learning_rate);
  if (weight_decay) check_at_least("weight_decay", *weight_decay, 0);
  if (valid_fraction && !(*valid_fraction >= 0 && *valid_fraction < 1))
    fail<UsageError>("valid_fraction must be in [0, 1), but is {}", *valid_fraction);
  check_between("team.rank", team.rank, 0, team.size - 1);
  if (team.size > 1 && !team.add_up)
    fail<UsageError>("team.add_up must be set, since team.size is {}", team.size);
  if (valid_fraction && valid.x.defined())
    fail<UsageError>("validation rows (valid) and valid_fraction are mutually exclusive");
}

Progress train(Model& model, const Dataset& data, const TrainOptions& options) {
  return run_training(model, data, nullptr, options);
}

Progress train(Model& model, RowStore& store, const TrainOptions& options) {
  return run_training(model, store.get_sample(), &store, options);
}

}  // namespace dgm
