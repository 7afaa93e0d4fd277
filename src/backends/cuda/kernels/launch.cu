#include "backends/cuda/kernels/blocks.h"
#include "backends/cuda/kernels/threads.h"

namespace dgm::device {
namespace {

template <class Thread>
__global__ void run_thread_kernel(int64_t count, const __grid_constant__ Thread thread) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) thread(i);
}

/// `Kernel::kMinBlocks` must fit in the registers of a multiprocessor.
template <class Kernel>
__global__ __launch_bounds__(kMaxBlockThreads,
                             Kernel::kMinBlocks) void run_block_kernel(const __grid_constant__
                                                                       typename Kernel::Job job) {
  Kernel::run(job);
}

const char* get_last_error() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

/// Lets `kernel` have all the shared memory of the current device. The limit is the same in every call, so
/// threads may race to set it.
template <class Kernel>
void raise_shared_limit(Kernel kernel) {
  int device = 0;
  int bytes = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
}

}  // namespace

const char* launch_on_stream(const Map& map, const Job& job, void* stream) {
  run_threads(map, job, [&](int64_t count, const auto& thread) {
    // Small blocks distribute a few thousand threads over all multiprocessors.
    const int block_size = count < 32768 ? kWarpSize : 4 * kWarpSize;
    const auto block_count = static_cast<unsigned>((count + block_size - 1) / block_size);
    if (block_count > 0)
      run_thread_kernel<<<block_count, block_size, 0, static_cast<cudaStream_t>(stream)>>>(count, thread);
  });
  return get_last_error();
}

const char* launch_on_stream(const BlockLaunch& launch, void* stream) {
  constexpr size_t kDefaultSharedBytes = 48 << 10;
  const size_t bytes = launch.shared_floats * sizeof(float);
  run_blocks(launch, [&](auto type, const auto& job) {
    const auto kernel = run_block_kernel<typename decltype(type)::type>;
    if (bytes > kDefaultSharedBytes) raise_shared_limit(kernel);
    kernel<<<static_cast<unsigned>(launch.block_count), launch.thread_count, bytes,
             static_cast<cudaStream_t>(stream)>>>(job);
  });
  return get_last_error();
}

}  // namespace dgm::device
