#pragma once

#include <chrono>

#include "dgm/train/train.h"
#include "train/checkpoint/checkpoint_manager.h"

namespace dgm {

/// Tracks a run's elapsed time and time limit, and calls its callbacks. If one rank stops, all ranks stop.
class Monitor {
 public:
  explicit Monitor(const TrainOptions& options, double previous_elapsed_seconds = 0);

  bool is_stopped() const { return !progress.stop_reason.empty(); }

  /// Adds `steps` to the progress, checks the time limit and calls `on_step`.
  void record_steps(int64_t steps = 1);
  /// Appends the losses to the learning curve, updates the best validation loss and calls `on_check`.
  void record_check();
  /// Calls `hook` on every callback, and then synchronizes the stop flags across ranks.
  void notify(void (Callback::*hook)(Progress&));

  size_t check_count() const { return progress.curves.empty() ? 0 : progress.curves.back().points.size(); }

  /// Saves or restores the progress, except the first `earlier_checks` points, which earlier stages store.
  void serialize(StageRecord& record, size_t earlier_checks = 0);

  Progress progress;

 private:
  double get_elapsed_seconds() const;
  std::vector<LearningCurve::Point>& get_curve();

  const TrainOptions* options_;
  double previous_elapsed_seconds_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace dgm
