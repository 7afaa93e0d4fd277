// The kernels whose threads cooperate in blocks, without launch code. The tests also run them on the host.
#pragma once

#include "backends/cuda/kernels/sequence_kernel.h"
#include "backends/cuda/kernels/update_kernels.h"

namespace dgm::device {

/// Calls `run(std::type_identity<Kernel>(), job)` with the kernel and the job of `launch`. It must call
/// `Kernel::run(job)` on each thread.
template <class Runner>
void run_blocks(const BlockLaunch& launch, const Runner& run) {
  const auto run_kernel = [&]<class Kernel>() {
    run(std::type_identity<Kernel>(), *std::get<const typename Kernel::Job*>(launch.job));
  };
  switch (launch.kernel) {
    case BlockLaunch::Kernel::kWeightGradients:
      return run_kernel.template operator()<f32::WeightGradientKernel>();
    case BlockLaunch::Kernel::kGradientNorm:
      return run_kernel.template operator()<f32::GradientNormKernel>();
    case BlockLaunch::Kernel::kAdam:
      return run_kernel.template operator()<f32::AdamKernel>();
    case BlockLaunch::Kernel::kSequence:
      break;
  }
  const SequenceJob& job = *std::get<const SequenceJob*>(launch.job);
  if (job.tape == nullptr) {
    if (job.has_other_bins) return run_kernel.template operator()<f32::SequenceKernel<false, true>>();
    return run_kernel.template operator()<f32::SequenceKernel<false, false>>();
  }
  if (job.has_other_bins) return run_kernel.template operator()<f32::SequenceKernel<true, true>>();
  run_kernel.template operator()<f32::SequenceKernel<true, false>>();
}

}  // namespace dgm::device
