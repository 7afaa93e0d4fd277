#pragma once

#include "backends/cuda/sequence_plan.h"
#include "backends/fused_backend.h"

namespace dgm {

/// The back end of a GPU, whose subclass launches the kernels of cuda/kernels. A float32 sequence that fits
/// in shared memory is one kernel. Any other runs on ATen's operators, with a kernel for each map and
/// autoregressive inverse.
class DeviceBackend : public FusedBackend {
 public:
  /// `enables_preview` enables what is untested on a real GPU: the kernels of blocks.h, and graph capture of
  /// GraphSupport::kPreview.
  explicit DeviceBackend(bool enables_preview) : enables_preview_(enables_preview) {}

  virtual void launch_threads(const Map& map, const device::Job& job, torch::Device device) const = 0;
  virtual void launch_blocks(const device::BlockLaunch& launch, torch::Device device) const = 0;
  virtual DeviceLimits get_limits(torch::Device device) const = 0;

  Mapped apply_map(const AnyMap& map, Direction direction, const torch::Tensor& x,
                   const torch::Tensor& raw) const override;
  std::optional<Mapped> invert_layer(const LayerSpec& spec, std::span<const torch::Tensor> weights,
                                     const torch::Tensor& x, const torch::Tensor& context) const override;
  void update_adamw(AdamwState& state, const std::vector<torch::Tensor>& gradients,
                    const torch::Tensor& loss) const override;
  bool can_capture_graph(GraphSupport support) const override {
    return support >= (enables_preview_ ? GraphSupport::kPreview : GraphSupport::kFull);
  }

 private:
  bool can_fuse(const LayerSequence& sequence, const torch::Tensor& x,
                const torch::Tensor& context) const override;
  Mapped run_forward(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
                     bool needs_value, Recording* recording) const override;
  std::vector<torch::Tensor> run_backward(const LayerSequence& sequence, const torch::Tensor& x,
                                          const torch::Tensor& context, const Recording& recording,
                                          const Mapped& d_result,
                                          const std::vector<bool>& needs_gradient) const override;
  ValueAndGradients run_both_passes(const LayerSequence& sequence, const torch::Tensor& x,
                                    const torch::Tensor& context,
                                    const torch::Tensor& d_log_det) const override;

  /// Launches `plan`, whose job has its other arrays, and returns the gradient of each parameter of
  /// `sequence`.
  std::vector<torch::Tensor> compute_parameter_gradients(SequencePlan& plan, const LayerSequence& sequence,
                                                         const torch::Tensor& x) const;

  bool enables_preview_;
};

}  // namespace dgm
