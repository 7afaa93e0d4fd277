#include "api/batch_executor.h"

#include <ATen/Parallel.h>
#include <torch/utils.h>

#include <algorithm>

#include "backends/blocks.h"

namespace dgm::api {

int64_t get_max_batch_rows(int64_t column_count) {
  return std::clamp<int64_t>((1 << 22) / column_count, 64, 16384);
}

torch::Tensor BatchExecutor::map_batches(int64_t row_count, int64_t column_count,
                                         const BatchFunction& compute) {
  constexpr int64_t kMinBatchRows = 256;
  const torch::NoGradGuard no_grad;
  const int64_t thread_count = at::get_num_threads();
  const int64_t min_parallel_rows = 2 * thread_count * kMinBatchRows;
  const bool is_parallel = allows_parallel_ && thread_count > 1 && row_count >= min_parallel_rows;

  // Parallel batches decrease in size, so that the threads finish at about the same time.
  std::vector<int64_t> boundaries = {0};
  do {
    const int64_t remaining_rows = row_count - boundaries.back();
    const int64_t target_rows = std::max<int64_t>(1, remaining_rows / min_parallel_rows) * kMinBatchRows;
    const int64_t batch_rows = is_parallel ? std::min(target_rows, remaining_rows) : remaining_rows;
    boundaries.push_back(boundaries.back() + std::min(batch_rows, get_max_batch_rows(column_count)));
  } while (boundaries.back() < row_count);

  std::vector<torch::Tensor> results(boundaries.size() - 1);
  for (size_t i = 0; i < results.size(); ++i)
    enqueue_task(
        [&, i] { results[i] = compute(boundaries[i], boundaries[i + 1]).to(torch::kCPU, torch::kDouble); });
  if (is_parallel) {
    const auto tasks = std::exchange(pending_tasks_, {});
    run_in_parallel(std::ssize(tasks), [&](int64_t i) { tasks[i](); });
  }
  run_pending_tasks();
  return results.size() == 1 ? results.front() : at::cat(results);
}

void BatchExecutor::run_pending_tasks() {
  for (const auto& task : std::exchange(pending_tasks_, {})) task();
}

}  // namespace dgm::api
