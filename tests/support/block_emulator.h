#pragma once

#include <functional>

#include "backends/cuda/kernels/block_jobs.h"

namespace dgm::test {

/// Runs `kernel` on each thread of each block of `launch`, and defines the functions of kernels/intrinsics.h
/// for it. A thread is a fiber that runs until its next barrier, in a shuffled order. Shared memory starts as
/// NaN. The test fails on a deadlock, or on a write beyond the shared memory.
void emulate_blocks(const device::BlockLaunch& launch, const std::function<void()>& kernel);

}  // namespace dgm::test
