#include "train/ensemble/trial_runner.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "backends/blocks.h"

namespace dgm {

/// Forwards a trial's progress to the runner's Monitor, and the runner's stop reason to the trial.
class TrialRunner::ForwardingCallback : public Callback {
 public:
  ForwardingCallback(TrialRunner& runner, const Trial& trial, size_t run_index)
      : runner_(&runner),
        trial_(&trial),
        run_index_(run_index),
        planned_steps_(trial.planned_epochs * trial.schedule.steps_per_epoch) {
    runner.monitor.progress.total_steps += planned_steps_;
  }

  void on_step(Progress& progress) override {
    const std::scoped_lock lock(runner_->mutex_);
    add_new_steps(progress);
    Monitor& shared = runner_->monitor;
    runner_->time_estimate_.update(run_index_, progress, /*has_ended=*/false);
    shared.progress.seconds_left = runner_->time_estimate_.get_seconds_left();
    shared.record_steps(0);
    if (shared.is_stopped()) progress.stop_reason = shared.progress.stop_reason;
  }

  // A member's steps continue from its earlier rounds.
  void on_check(Progress& progress) override {
    const std::scoped_lock lock(runner_->mutex_);
    if (trial_->result.step > 0 && progress.step == 0) return;
    Progress continued = progress;
    for (int64_t Progress::* const count : {&Progress::step, &Progress::best_step, &Progress::total_steps})
      continued.*count += trial_->result.step;
    for (const auto& callback : runner_->options_->callbacks)
      callback->on_member_check(trial_->full_name, continued);
  }

  void on_end(Progress& progress) override {
    const std::scoped_lock lock(runner_->mutex_);
    add_new_steps(progress);
    runner_->monitor.progress.total_steps -= std::exchange(planned_steps_, 0);
    runner_->time_estimate_.update(run_index_, progress, /*has_ended=*/true);
  }

 private:
  /// Adds the trial's new steps to the runner's progress. A resumed trial adds many at once.
  void add_new_steps(const Progress& progress) {
    const int64_t steps = progress.step - std::exchange(counted_steps_, progress.step);
    const int64_t expected_steps = std::min(steps, planned_steps_);
    planned_steps_ -= expected_steps;
    runner_->monitor.progress.step += steps;
    runner_->monitor.progress.total_steps += steps - expected_steps;
  }

  TrialRunner* runner_;
  const Trial* trial_;
  size_t run_index_;
  int64_t planned_steps_;  // the trial's remaining part of the runner's `total_steps`
  int64_t counted_steps_ = 0;
};

int64_t TrialRunner::choose_worker_count(const std::vector<Trial*>& trials,
                                         const PreprocessedDataset& rows) const {
  constexpr int64_t kRowsPerThread = 20'000;
  constexpr double kMaxCostFraction = 0.7;  // above it, one trial would leave the other threads idle too long
  const int64_t thread_count = get_worker_count(trials.front()->model->tensor_options().device());
  const auto costs = std::views::transform(trials, &Trial::get_planned_cost);
  const bool is_unbalanced =
      std::ranges::all_of(trials, &Trial::takes_gradient_steps) &&
      std::ranges::max(costs) > kMaxCostFraction * std::reduce(costs.begin(), costs.end());
  // All-reduces must have one order on all ranks, and each concurrent trial would load its own window.
  const bool is_concurrent =
      options_->team.size == 1 && !rows.has_spilled() && !is_unbalanced &&
      (thread_count <= std::ssize(trials) || rows.size() < kRowsPerThread * std::ssize(trials));
  return is_concurrent ? std::min(thread_count, std::ssize(trials)) : 1;
}

void TrialRunner::run_round(std::vector<Trial*> trials, const PreprocessedDataset& rows, double later_cost,
                            const Body& body) {
  if (trials.empty()) return;
  // Starting with the longest runs balances the threads. The length of an EM run is unknown.
  std::ranges::stable_sort(trials, std::greater(), [](const Trial* trial) {
    return trial->takes_gradient_steps() ? trial->get_planned_cost() : HUGE_VAL;
  });
  const int64_t worker_count = choose_worker_count(trials, rows);

  std::vector<double> costs;
  std::vector<TrainOptions> trial_options(trials.size(), *options_);
  for (const auto& [trial, options] : std::views::zip(trials, trial_options)) {
    options.seed = trial->seed;
    options.batch_size = trial->batch_size;
    options.callbacks = {std::make_shared<ForwardingCallback>(*this, *trial, costs.size())};
    costs.push_back(trial->get_planned_cost());
  }
  const double round_cost = std::reduce(costs.begin(), costs.end());
  const double time_fraction = round_cost > 0   ? round_cost / (round_cost + later_cost)
                               : later_cost > 0 ? 0.25
                                                : 1;
  const double deadline =
      std::lerp(monitor.progress.seconds, options_->max_seconds.value_or(0), time_fraction);
  time_estimate_.start(std::move(costs), worker_count, later_cost);

  std::atomic<int64_t> next_index = 0;
  const auto run_worker = [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t i = next_index++; i < std::ssize(trials); i = next_index++) {
      if (options_->max_seconds) {
        // Each worker divides the round's remaining time equally among its remaining trials.
        const std::scoped_lock lock(mutex_);
        const int64_t remaining_count = (std::ssize(trials) - i + worker_count - 1) / worker_count;
        trial_options[i].max_seconds =
            std::max(1e-3, (deadline - monitor.progress.seconds) / static_cast<double>(remaining_count));
      }
      body(*trials[i], trial_options[i]);
    }
  };
  worker_count > 1 ? at::parallel_for(0, worker_count, 1, run_worker) : run_worker(0, 1);
}

}  // namespace dgm
