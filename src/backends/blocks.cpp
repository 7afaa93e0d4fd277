#include "backends/blocks.h"

#include <ATen/Parallel.h>
#include <ATen/ThreadLocalState.h>
#include <torch/utils.h>

#include <atomic>

#include "backends/tracing.h"
#include "core/cancellation.h"

namespace dgm {

int64_t get_worker_count(torch::Device device) { return device.is_cpu() ? at::get_num_threads() : 1; }
int64_t get_block_values(const torch::Tensor& x, int64_t cpu_values) {
  return x.is_cpu() ? cpu_values : 64 * cpu_values;
}
int64_t get_block_rows(int64_t row_count) { return is_tracing() ? INT32_MAX : row_count; }

void run_in_parallel(int64_t count, const std::function<void(int64_t)>& task) {
  const at::ThreadLocalState caller_state;
  const std::atomic<bool>* const caller_flag = CancellationScope::get_flag();
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, count, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    const at::ThreadLocalStateGuard state_guard(caller_state);
    const CancellationScope cancellation(caller_flag);
    for (int64_t i = next++; i < count; i = next++) task(i);
  });
}

Tensors compute_in_blocks(const torch::Tensor& rows, int64_t row_values,
                          const std::function<Tensors(int64_t, int64_t)>& compute) {
  constexpr int64_t kMinRows = 512;  // operator overhead dominates smaller blocks
  if (is_tracing()) return compute(0, INT32_MAX);
  const int64_t count = rows.size(0);
  const int64_t max_rows = std::max(kMinRows, get_block_values(rows, 1 << 18) / row_values);
  if (count <= max_rows) return compute(0, count);

  // Autograd's summation order depends on thread timing, so grad mode uses one thread.
  const int64_t thread_count =
      torch::GradMode::is_enabled() || at::in_parallel_region() ? 1 : get_worker_count(rows.device());
  std::vector<Tensors> blocks(std::min(count, ((count - 1) / (max_rows * thread_count) + 1) * thread_count));
  const auto compute_block = [&](int64_t i) {
    blocks[i] = compute(count * i / std::ssize(blocks), count * (i + 1) / std::ssize(blocks));
  };
  if (thread_count > 1) run_in_parallel(std::ssize(blocks), compute_block);
  for (int64_t i = 0; thread_count == 1 && i < std::ssize(blocks); ++i) compute_block(i);

  Tensors results;
  for (size_t result = 0; result < blocks.front().size(); ++result) {
    Tensors parts;
    for (const Tensors& block : blocks) parts.push_back(block[result]);
    results.push_back(at::cat(parts));
  }
  return results;
}

}  // namespace dgm
