#include "train/ensemble/trial.h"

#include "dgm/core/error.h"
#include "dgm/ensemble/ensemble.h"
#include "train/ensemble/step_cost.h"
#include "train/gradient_trainer.h"

namespace dgm {

Trial::Trial(std::shared_ptr<Model> candidate, const TrainingRun& run, int64_t index, std::string short_name,
             std::string long_name)
    : model(std::move(candidate)),
      trainer(&select_trainer(*model)),
      stage(run.get_stage().make_child(fmt::format("trial {}", index))),
      seed(run.options.seed * 1000 + index),
      name(std::move(short_name)),
      full_name(std::move(long_name)),
      recipe(Ensemble::format_recipe(model->recipe().value())) {
  model->to(run.fitted.tensor_options().device(), run.fitted.weight_dtype());
  // A fused step has little overhead, so a short run gains from twice as many steps.
  TrainOptions options = run.options;
  if (const int64_t size = choose_batch_size(run.training_rows.size());
      !options.batch_size && size >= 128 && model->get_traits().graph_support == GraphSupport::kFull)
    options.batch_size = size / 2;
  batch_size = options.batch_size;
  schedule = make_schedule(*model, run.training_rows, options);
  if (takes_gradient_steps())
    epoch_cost = estimate_step_cost(*model, run.training_rows.size() / schedule.steps_per_epoch) *
                 static_cast<double>(schedule.steps_per_epoch);
}

void Trial::plan_epochs(double cost, const TrainOptions& options) {
  const int64_t max_epochs = schedule.total_steps / schedule.steps_per_epoch;
  planned_epochs = !takes_gradient_steps() ? 0
                   : options.epochs ? max_epochs
                                    : std::clamp<int64_t>(std::llround(cost / epoch_cost), 1, max_epochs);
}

void Trial::run_round(MemberRun run) {
  constexpr int64_t kMinPatienceSteps = 150;
  if (TrainOptions& options = run.options; takes_gradient_steps() && !options.epochs) {
    // A short run needs a higher rate. The validation loss of an imputer is too noisy to stop it soon.
    options.epochs = planned_epochs;
    options.learning_rate *= 2;
    const int64_t epoch_steps = schedule.steps_per_epoch;
    const int64_t patience =
        std::max(planned_epochs * epoch_steps / (predicts_missing_values() ? 2 : 5), kMinPatienceSteps);
    options.patience = options.patience.value_or((patience - 1) / epoch_steps + 1);
  }
  Progress round;
  try {
    round = trainer->fit_member(*model, run);
  } catch (const Error& error) {
    error_message = error.what();  // other trials may still succeed
    return;
  }
  if (result.step == 0) {
    result = std::move(round);
    return;
  }
  for (LearningCurve::Point point : round.curves.front().points | std::views::drop(1)) {
    point.epoch += result.epoch();
    result.curves.front().points.push_back(point);
  }
  if (round.best_step > 0) result.best_step = result.step + round.best_step;
  result.step += round.step;
  result.skipped_steps += round.skipped_steps;
}

}  // namespace dgm
