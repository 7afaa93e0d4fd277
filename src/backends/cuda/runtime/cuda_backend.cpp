#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDAGuard.h>

#include <mutex>

#include "backends/cuda/device_backend.h"
#include "core/checks.h"

namespace dgm {
namespace {

/// Makes each replay of `graph` draw from the current state of `generator`. Later releases of LibTorch do so
/// without this call.
void register_generator(auto& graph, const at::Generator& generator) {
  if constexpr (requires { graph.register_generator_state(generator); })
    graph.register_generator_state(generator);
}

/// Runs `work` eagerly a few times, so that libraries allocate their memory, and then as a CUDA graph.
class GraphRunner {
 public:
  GraphRunner(std::function<void()> work, at::Generator generator)
      : work_(std::move(work)),
        generator_(std::move(generator)),
        side_stream_(c10::cuda::getStreamFromPool(false, generator_.device().index())) {}

  void run() {
    constexpr int kWarmupRuns = 3;
    const c10::cuda::CUDAGuard device_guard(side_stream_.device());
    if (warmup_count_ < kWarmupRuns) {
      ++warmup_count_;
      return run_on_side_stream(work_);
    }
    if (!std::exchange(is_captured_, true)) run_on_side_stream([this] { capture(); });
    graph_.replay();
  }

 private:
  void capture() {
    static std::mutex capture_mutex;  // LibTorch allows one capture at a time
    const std::scoped_lock lock(capture_mutex);
    register_generator(graph_, generator_);
    // The default mode would forbid other threads to allocate or synchronize during the capture.
    graph_.capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    try {
      work_();
    } catch (...) {
      graph_.capture_end();  // takes the stream and the allocator out of capture mode
      throw;
    }
    graph_.capture_end();
  }

  /// CUDA cannot capture the default stream.
  void run_on_side_stream(const std::function<void()>& work) const {
    const auto order_streams = [](const c10::cuda::CUDAStream& first, const c10::cuda::CUDAStream& second) {
      c10::Event event(c10::kCUDA);
      event.record(first);
      event.block(second);
    };
    const c10::cuda::CUDAStream main_stream = c10::cuda::getCurrentCUDAStream();
    order_streams(main_stream, side_stream_);
    {
      const c10::cuda::CUDAStreamGuard stream_guard(side_stream_);
      work();
    }
    order_streams(side_stream_, main_stream);
  }

  std::function<void()> work_;
  at::Generator generator_;
  c10::cuda::CUDAStream side_stream_;
  at::cuda::CUDAGraph graph_;
  int warmup_count_ = 0;
  bool is_captured_ = false;
};

#ifdef DGM_CUDA_PREVIEW
constexpr bool kEnablesPreview = true;
#else
constexpr bool kEnablesPreview = false;
#endif

class CudaBackend : public DeviceBackend {
 public:
  CudaBackend() : DeviceBackend(kEnablesPreview) {}

  bool supports(const torch::Tensor& x) const override { return x.is_cuda() && has_readable_memory(x); }

  void launch_threads(const Map& map, const device::Job& job, torch::Device device) const override {
    launch(device, map, job);
  }
  void launch_blocks(const device::BlockLaunch& blocks, torch::Device device) const override {
    launch(device, blocks);
  }

  // TF32 needs compute capability 8.
  DeviceLimits get_limits(torch::Device device) const override {
    const auto get_attribute = [&](cudaDeviceAttr attribute) {
      int value = 0;
      C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, attribute, device.index()));
      return value;
    };
    if (get_attribute(cudaDevAttrComputeCapabilityMajor) < 8) return {};
    return {get_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) / int{sizeof(float)},
            get_attribute(cudaDevAttrMultiProcessorCount)};
  }

  std::function<void()> capture_graph(std::function<void()> work,
                                      const at::Generator& generator) const override {
    return [graph = std::make_shared<GraphRunner>(std::move(work), generator)] { graph->run(); };
  }

 private:
  static void launch(torch::Device device, const auto&... arguments) {
    const c10::cuda::CUDAGuard device_guard(device);
    if (const char* error =
            device::launch_on_stream(arguments..., c10::cuda::getCurrentCUDAStream().stream()))
      fail("CUDA kernel launch failed: {}", error);
  }
};

}  // namespace

const Backend& get_cuda_backend() {
  static const CudaBackend backend;
  return backend;
}

}  // namespace dgm
