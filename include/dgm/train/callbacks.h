#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dgm/core/learning_curve.h"

namespace dgm {

/// The state of a training run. Losses are means over rows, in nats.
struct Progress {
  int64_t step = 0;
  int64_t total_steps = 0;
  int64_t steps_per_epoch = 1;
  double seconds = 0;
  /// An estimate that allows for early stopping. Unset for EM, whose iteration count is not known in advance.
  std::optional<double> seconds_left;

  double loss = std::numeric_limits<double>::quiet_NaN();  ///< Since the previous check.
  std::optional<double> valid_loss;                        ///< At the last check.
  std::optional<double> best_valid_loss;
  int64_t best_step = 0;
  int64_t skipped_steps = 0;  ///< Steps whose loss or gradient was not finite.

  std::string stop_reason;            ///< A callback sets this to end the run.
  bool interrupted = false;           ///< Set with `stop_reason` to write a checkpoint for resuming the run.
  std::vector<LearningCurve> curves;  ///< One point per check; an ensemble has a curve per candidate.

  double epoch() const { return static_cast<double>(step) / static_cast<double>(steps_per_epoch); }
  double fraction() const { return static_cast<double>(step) / static_cast<double>(total_steps); }
};

/// Observes a training run, and may stop it by setting `progress.stop_reason`.
class Callback {
 public:
  virtual ~Callback() = default;

  /// Called after every step, so it should be fast.
  virtual void on_step(Progress& /*progress*/) {}

  /// Called after the losses are evaluated, while the model has the validated weights.
  virtual void on_check(Progress& /*progress*/) {}

  /// Called after each check of an ensemble candidate. `member` is from Ensemble::format_recipe, with " #1",
  /// " #2", ... appended to duplicate recipes.
  virtual void on_member_check(const std::string& /*member*/, const Progress& /*progress*/) {}

  /// Called once when the run ends.
  virtual void on_end(Progress& /*progress*/) {}
};

using Callbacks = std::vector<std::shared_ptr<Callback>>;

}  // namespace dgm
