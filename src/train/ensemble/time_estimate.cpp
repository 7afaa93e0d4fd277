#include "train/ensemble/time_estimate.h"

#include <algorithm>
#include <ranges>

namespace dgm {

void BatchTimeEstimate::start(std::vector<double> costs, int64_t worker_count, double later_cost) {
  runs_.assign(costs.size(), std::nullopt);
  costs_ = std::move(costs);
  worker_count_ = static_cast<double>(worker_count);
  later_cost_ = later_cost;
}

void BatchTimeEstimate::update(size_t run_index, const Progress& progress, bool has_ended) {
  // A run without an estimate of its own is assumed to be halfway.
  runs_[run_index] = {progress.seconds, has_ended ? 0 : progress.seconds_left.value_or(progress.seconds)};
}

std::optional<double> BatchTimeEstimate::get_seconds_left() const {
  double started_cost = 0;
  double pending_cost = 0;
  double started_total = 0;
  double started_remaining = 0;
  double max_remaining = 0;
  for (const auto& [run, cost] : std::views::zip(runs_, costs_)) {
    (run ? started_cost : pending_cost) += cost;
    if (!run) continue;
    if (cost > 0) started_total += run->elapsed + run->remaining;
    started_remaining += run->remaining;
    max_remaining = std::max(max_remaining, run->remaining);
  }
  if (started_cost == 0) return std::nullopt;
  const double seconds_per_cost = started_total / started_cost / worker_count_;
  return std::max(max_remaining, started_remaining / worker_count_ + pending_cost * seconds_per_cost) +
         later_cost_ * seconds_per_cost;
}

}  // namespace dgm
