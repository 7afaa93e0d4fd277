#pragma once

#include <torch/types.h>

#include <functional>

namespace dgm {

/// Returns the number of threads to use for independent work on `device`.
int64_t get_worker_count(torch::Device device);

/// Runs task(0), task(1), ... with the caller's thread-local state. Each thread takes the next task when it
/// becomes idle, and runs its operators serially.
void run_in_parallel(int64_t count, const std::function<void(int64_t)>& task);

/// Returns the element count of a block of `x`: the cache-sized `cpu_values` on the CPU, and more on a GPU.
int64_t get_block_values(const torch::Tensor& x, int64_t cpu_values);

/// Returns `row_count`, or in a trace an unlimited count, since a trace would freeze the number of blocks.
int64_t get_block_rows(int64_t row_count);

using Tensors = std::vector<torch::Tensor>;

/// Concatenates the results of `compute(first, end)` over blocks of `rows`, where a row needs `row_values` of
/// memory. On the CPU each thread takes whole blocks, since small operators parallelize badly.
Tensors compute_in_blocks(const torch::Tensor& rows, int64_t row_values,
                          const std::function<Tensors(int64_t, int64_t)>& compute);

}  // namespace dgm
