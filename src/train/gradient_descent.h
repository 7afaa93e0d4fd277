#pragma once

#include "dgm/train/optimizer.h"
#include "train/checkpoint/checkpoint_manager.h"
#include "train/monitor.h"

namespace dgm {

/// The loss that GradientDescent minimizes.
class DescentProblem {
 public:
  virtual ~DescentProblem() = default;
  virtual void take_step(Optimizer& optimizer, const Progress& progress) = 0;
  /// Returns the validation loss, if there are validation rows. Called with gradients disabled.
  virtual std::optional<double> compute_validation_loss() { return std::nullopt; }
  /// Saves or restores the state that the seed and the step do not determine.
  virtual void serialize(StageRecord& /*record*/) {}
};

/// The durations of a run, in steps.
struct Schedule {
  int64_t total_steps;
  int64_t steps_per_epoch;
  int64_t check_interval;
  int64_t patience;
  int64_t warmup_steps = 0;  ///< Steps over which the KL weight rises.
};

/// Gradient descent with learning rate warm-up and cosine decay. It validates and keeps a running average of
/// the weights, which removes the gradient noise long before the learning rate has decayed.
class GradientDescent {
 public:
  GradientDescent(torch::nn::Module& module, DescentProblem& problem, const Schedule& schedule,
                  const TrainOptions& options, Stage stage = Stage());

  /// Trains the module, restores its best weights and returns the final progress.
  Progress run();

 private:
  void take_step();
  void run_check();
  double estimate_remaining_steps() const;
  void update_average(int64_t step);
  void swap_in_average();
  void serialize(StageRecord& record);

  torch::nn::Module* module_;
  DescentProblem* problem_;
  Schedule schedule_;
  double peak_learning_rate_;
  Stage stage_;
  Monitor monitor_;
  Optimizer optimizer_;
  std::vector<torch::Tensor> state_, best_state_;  // the module's state, and its best checkpoint
  std::vector<torch::Tensor> average_;
  int64_t averaged_step_ = 0;
  bool stops_early_ = false;
};

}  // namespace dgm
