#pragma once

#include <torch/types.h>

#include <functional>
#include <vector>

#include "backends/blocks.h"
#include "dgm/core/model.h"

namespace dgm::api {

/// Maps a function over batches of rows on all threads. Single-threaded tasks, such as reading, writing and
/// drawing noise, are queued and run concurrently with the next batch.
class BatchExecutor {
 public:
  /// Returns the results [end - first, ...] for the rows in [`first`, `end`).
  using BatchFunction = std::function<torch::Tensor(int64_t first, int64_t end)>;

  /// Runs all batches sequentially on the calling thread.
  BatchExecutor() = default;
  /// Runs batches in parallel, unless `model` is on a GPU.
  explicit BatchExecutor(const Model& model)
      : allows_parallel_(get_worker_count(model.tensor_options().device()) > 1) {}

  /// Queues `task` to run during the next `map_batches` or `run_pending_tasks`.
  void enqueue_task(std::function<void()> task) { pending_tasks_.push_back(std::move(task)); }

  /// Applies `compute` to `row_count` rows in batches, without gradients. Returns a float64 CPU tensor.
  torch::Tensor map_batches(int64_t row_count, int64_t column_count, const BatchFunction& compute);

  void run_pending_tasks();

 private:
  bool allows_parallel_ = false;
  std::vector<std::function<void()>> pending_tasks_;
};

/// Returns the maximum batch size for rows of `column_count` columns, which bounds memory use.
int64_t get_max_batch_rows(int64_t column_count);

}  // namespace dgm::api
