#include "train/gradient_descent.h"

#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include <cmath>
#include <numbers>

#include "core/checks.h"

namespace dgm {
namespace {

double compute_rate_factor(const Progress& progress) {
  const double warmup_steps = std::min(100.0, 0.05 * static_cast<double>(progress.total_steps));
  return std::min(1.0, static_cast<double>(progress.step + 1) / warmup_steps) *
         (1 + std::cos(std::numbers::pi * progress.fraction())) / 2;
}

std::vector<torch::Tensor> clone_tensors(const std::vector<torch::Tensor>& tensors) {
  std::vector<torch::Tensor> copies = tensors;
  for (torch::Tensor& tensor : copies) tensor = tensor.detach().clone();
  return copies;
}

}  // namespace

GradientDescent::GradientDescent(torch::nn::Module& module, DescentProblem& problem, const Schedule& schedule,
                                 const TrainOptions& options, Stage stage)
    : module_(&module),
      problem_(&problem),
      schedule_(schedule),
      peak_learning_rate_(options.learning_rate),
      stage_(std::move(stage)),
      monitor_(options, stage_.previous_elapsed_seconds()),
      optimizer_(module.parameters(), options.weight_decay.value_or(0), options.clip_norm, options.team),
      state_(get_state_dict(module).values()),
      average_(clone_tensors(optimizer_.parameters())) {
  monitor_.progress.total_steps = schedule.total_steps;
  monitor_.progress.steps_per_epoch = schedule.steps_per_epoch;
}

void GradientDescent::take_step() {
  constexpr int64_t kAverageInterval = 8;  // consecutive steps are too correlated to improve the average
  const Progress& progress = monitor_.progress;
  const torch::AutoGradMode grad_mode(true);
  optimizer_.set_learning_rate(peak_learning_rate_ * compute_rate_factor(progress));
  problem_->take_step(optimizer_, progress);
  if (progress.step + 1 - averaged_step_ >= kAverageInterval) update_average(progress.step + 1);
}

// Step t has weight t^kPower, so the average spans about the last tenth of a run of any length.
void GradientDescent::update_average(int64_t step) {
  constexpr double kPower = 9;
  if (step == averaged_step_) return;
  const torch::NoGradGuard no_grad;
  const double decay = std::pow(static_cast<double>(averaged_step_) / static_cast<double>(step), kPower + 1);
  at::_foreach_lerp_(average_, optimizer_.parameters(), 1 - decay);
  averaged_step_ = step;
}

void GradientDescent::swap_in_average() {
  const torch::NoGradGuard no_grad;
  for (size_t i = 0; i < average_.size(); ++i) {
    const torch::Tensor& parameter = optimizer_.parameters()[i];
    torch::Tensor previous = parameter.clone();
    parameter.copy_(average_[i]);
    average_[i] = std::move(previous);
  }
}

void GradientDescent::run_check() {
  const torch::NoGradGuard no_grad;
  Progress& progress = monitor_.progress;
  if (const Optimizer::Statistics statistics = optimizer_.take_statistics(); statistics.steps > 0) {
    progress.loss = statistics.mean_loss;
    progress.skipped_steps += statistics.skipped_steps;
  }
  update_average(progress.step);
  swap_in_average();
  module_->eval();
  progress.valid_loss = problem_->compute_validation_loss();
  monitor_.record_check();
  if (progress.best_valid_loss && progress.best_step == progress.step) best_state_ = clone_tensors(state_);
  stops_early_ = progress.valid_loss &&
                 progress.step - std::max(progress.best_step, schedule_.warmup_steps) >= schedule_.patience;
  swap_in_average();
  module_->train();
}

// Returns the geometric mean of two estimates: the steps until early stopping, and the remaining scheduled
// steps. A run that is still improving is assumed to improve for as many steps again.
double GradientDescent::estimate_remaining_steps() const {
  const Progress& progress = monitor_.progress;
  const auto planned = static_cast<double>(progress.total_steps - progress.step);
  if (!progress.valid_loss) return planned;
  const auto patience = static_cast<double>(schedule_.patience);
  const auto best_step = static_cast<double>(std::max(progress.best_step, schedule_.warmup_steps));
  const double steps_until_early_stop =
      std::max(0.0, best_step + patience - static_cast<double>(progress.step));
  const double until_stop = std::min(planned, steps_until_early_stop * (1 + best_step / patience));
  return std::sqrt(until_stop * planned);
}

void GradientDescent::serialize(StageRecord& record) {
  record.serialize_in_place(state_);
  record.serialize_in_place(optimizer_.state());
  monitor_.serialize(record);
  record(best_state_, average_, averaged_step_, stops_early_);
  problem_->serialize(record);
}

Progress GradientDescent::run() {
  Progress& progress = monitor_.progress;
  const auto restore_mode =
      c10::make_scope_exit([this, was_training = module_->is_training()] { module_->train(was_training); });
  const auto visitor = std::bind_front(&GradientDescent::serialize, this);
  const auto is_running = [&] {
    return !monitor_.is_stopped() && !stops_early_ && progress.step < progress.total_steps;
  };
  const auto is_check_step = [&] {
    return progress.step % schedule_.check_interval == 0 || progress.step == progress.total_steps;
  };

  module_->train();
  if (!stage_.restore_state(visitor)) run_check();
  while (is_running()) {
    take_step();
    progress.seconds_left =
        estimate_remaining_steps() * progress.seconds / static_cast<double>(progress.step + 1);
    monitor_.record_steps();
    if (is_check_step()) run_check();
    stage_.save_state(visitor, /*is_final=*/!is_running());
  }
  if (!is_check_step()) run_check();

  swap_in_average();
  for (size_t i = 0; i < best_state_.size(); ++i) state_[i].detach().copy_(best_state_[i]);
  if (!monitor_.is_stopped())
    progress.stop_reason = stops_early_ ? "validation stopped improving" : "all epochs ran";
  monitor_.notify(&Callback::on_end);
  if (progress.step > 0 && progress.skipped_steps == progress.step)
    fail("training failed: no step had a finite loss and gradient");
  if (progress.valid_loss && !progress.best_valid_loss)
    fail("training failed: the validation loss was never finite");
  return progress;
}

}  // namespace dgm
