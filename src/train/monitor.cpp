#include "train/monitor.h"

#include <cmath>

namespace dgm {

Monitor::Monitor(const TrainOptions& options, double previous_elapsed_seconds)
    : options_(&options), previous_elapsed_seconds_(previous_elapsed_seconds) {}

double Monitor::get_elapsed_seconds() const {
  return previous_elapsed_seconds_ +
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

std::vector<LearningCurve::Point>& Monitor::get_curve() {
  if (progress.curves.empty()) progress.curves.emplace_back();
  return progress.curves.back().points;
}

void Monitor::notify(void (Callback::*hook)(Progress&)) {
  progress.seconds = get_elapsed_seconds();
  for (const auto& callback : options_->callbacks) ((*callback).*hook)(progress);

  const auto group_size = static_cast<double>(options_->team.size);
  const double stop_flags = options_->team.sum(progress.interrupted ? group_size + 1 : is_stopped() ? 1 : 0);
  progress.interrupted = stop_flags > group_size;
  if (stop_flags > 0 && !is_stopped()) progress.stop_reason = "another process stopped the run";
}

void Monitor::record_steps(int64_t steps) {
  progress.step += steps;
  if (options_->max_seconds && get_elapsed_seconds() >= *options_->max_seconds)
    progress.stop_reason = "the time limit was reached";
  notify(&Callback::on_step);
}

void Monitor::record_check() {
  const double best_loss = progress.best_valid_loss.value_or(std::numeric_limits<double>::infinity());
  if (progress.valid_loss && *progress.valid_loss < best_loss) {
    progress.best_valid_loss = progress.valid_loss;
    progress.best_step = progress.step;
  }
  get_curve().push_back({progress.epoch(), progress.loss, progress.valid_loss.value_or(std::nan(""))});
  notify(&Callback::on_check);
}

void Monitor::serialize(StageRecord& record, size_t earlier_checks) {
  size_t count = check_count();
  record(progress.step, progress.loss, progress.valid_loss, progress.best_valid_loss, progress.best_step,
         progress.skipped_steps, count);
  get_curve().resize(count);
  for (size_t i = earlier_checks; i < count; ++i) {
    auto& [epoch, loss, valid_loss] = get_curve()[i];
    record(epoch, loss, valid_loss);
  }
}

}  // namespace dgm
