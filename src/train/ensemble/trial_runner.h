#pragma once

#include <mutex>

#include "train/ensemble/time_estimate.h"
#include "train/ensemble/trial.h"
#include "train/monitor.h"

namespace dgm {

/// Runs rounds of trials, and reports them to one Monitor as if they were one run. Small batches parallelize
/// poorly, so on the CPU the trials of a round run concurrently, one per thread.
class TrialRunner {
 public:
  /// Trains a trial with the given options, which report to the runner.
  using Body = std::function<void(Trial&, const TrainOptions&)>;

  TrialRunner(const TrainOptions& options, const Stage& stage)
      : monitor(options, stage.previous_elapsed_seconds()), options_(&options) {}

  /// Runs `body` on each of `trials`, which train on `rows`. Later rounds are expected to have `later_cost`.
  void run_round(std::vector<Trial*> trials, const PreprocessedDataset& rows, double later_cost,
                 const Body& body);

  Monitor monitor;

 private:
  class ForwardingCallback;

  int64_t choose_worker_count(const std::vector<Trial*>& trials, const PreprocessedDataset& rows) const;

  const TrainOptions* options_;
  BatchTimeEstimate time_estimate_;
  std::mutex mutex_;  // guards the monitor and the estimate
};

}  // namespace dgm
