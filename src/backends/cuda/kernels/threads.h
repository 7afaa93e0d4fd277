// The kernels whose threads are independent, without launch code. They are plain C++, so the tests also run
// them on the host.
#pragma once

#include "backends/cuda/kernels/jobs.h"
#include "backends/cuda/kernels/scalars.h"

namespace dgm::device {

namespace f32 {
#include "backends/cuda/kernels/threads-inl.h"
}  // namespace f32

namespace f64 {
#include "backends/cuda/kernels/threads-inl.h"  // NOLINT(readability-duplicate-include)
}  // namespace f64

/// Calls `launch(count, thread)`, which must call `thread(i)` for every i in [0, count), in any order.
template <class Launch>
void run_threads(const Map& map, const Job& job, const Launch& launch) {
  using f32::launch_threads, f64::launch_threads;
  std::visit([&](const auto& formula, const auto& typed_job) { launch_threads(formula, typed_job, launch); },
             map, job);
}

}  // namespace dgm::device
