#pragma once

#include <optional>
#include <vector>

#include "dgm/train/callbacks.h"

namespace dgm {

/// Estimates the remaining time of batches of training runs that a worker pool executes in order.
class BatchTimeEstimate {
 public:
  /// Starts a batch with one run per entry of `costs`, which are 0 if unknown. The batches after it are
  /// expected to have `later_cost` in all.
  void start(std::vector<double> costs, int64_t worker_count, double later_cost);
  void update(size_t run_index, const Progress& progress, bool has_ended);
  /// Returns nullopt until a run of known cost has started.
  std::optional<double> get_seconds_left() const;

 private:
  struct RunTime {
    double elapsed, remaining;
  };

  std::vector<std::optional<RunTime>> runs_;  // unset until the run starts
  std::vector<double> costs_;
  double worker_count_ = 1, later_cost_ = 0;
};

}  // namespace dgm
