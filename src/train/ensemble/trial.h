#pragma once

#include "train/gradient_descent.h"
#include "train/training_run.h"

namespace dgm {

/// One candidate of an ensemble, and its results so far.
struct Trial {
  /// Prepares `candidate` to train on the rows of `run`. `index` is unique among the run's trials.
  Trial(std::shared_ptr<Model> candidate, const TrainingRun& run, int64_t index, std::string short_name,
        std::string long_name);

  /// Sets `planned_epochs` so that the next round has about the arithmetic `cost`, unless `options` set the
  /// epochs.
  void plan_epochs(double cost, const TrainOptions& options);
  /// Trains the model for one round, and appends that to `result` or sets `error_message`.
  void run_round(MemberRun run);

  bool has_same_recipe(const Trial& other) const { return recipe == other.recipe; }
  bool takes_gradient_steps() const { return trainer->takes_gradient_steps(); }
  bool predicts_missing_values() const { return model->get_interface<Predictable>() != nullptr; }
  double get_planned_cost() const { return epoch_cost * static_cast<double>(planned_epochs); }

  std::shared_ptr<Model> model;
  const Trainer* trainer;
  Stage stage;
  uint64_t seed;
  std::string name, full_name;
  std::string recipe;  ///< Before training, which may set options.
  std::optional<int64_t> batch_size;
  Schedule schedule;      ///< The longest run with gradient steps.
  double epoch_cost = 0;  ///< See estimate_step_cost. It is 0 for a model without gradient steps.

  double budget_share = 0;     ///< Of the second round.
  int64_t planned_epochs = 0;  ///< Of the next round, for a model with gradient steps.
  Progress result;             ///< `step`, `best_step` and the curve continue from round to round.
  torch::Tensor scores;        ///< Of the validation rows.
  std::string error_message;
};

}  // namespace dgm
