#pragma once

#include "backends/cuda/device_backend.h"
#include "dgm/backends/portable_scope.h"

namespace dgm::test {

/// While it lives, this thread runs the GPU kernels for CPU tensors, and counts the launches. Independent
/// threads run serially and in reverse order, and blocks through `emulate_blocks`.
class HostAccelerator : public DeviceBackend {
 public:
  explicit HostAccelerator(bool enables_preview = false) : DeviceBackend(enables_preview) {}

  bool supports(const torch::Tensor& x) const override { return x.is_cpu() && has_readable_memory(x); }
  void launch_threads(const Map& map, const device::Job& job, torch::Device device) const override;
  void launch_blocks(const device::BlockLaunch& launch, torch::Device device) const override;
  DeviceLimits get_limits(torch::Device /*device*/) const override { return limits; }
  /// The result fails the test unless each call runs the same operators on the same shapes, as a graph would.
  std::function<void()> capture_graph(std::function<void()> work,
                                      const at::Generator& generator) const override;

  DeviceLimits limits = {.shared_floats = 227 << 8, .multiprocessor_count = 2};
  mutable int64_t maps = 0, sweeps = 0, block_kernels = 0, graphs = 0;

 private:
  BackendScope scope_{*this};
};

}  // namespace dgm::test
