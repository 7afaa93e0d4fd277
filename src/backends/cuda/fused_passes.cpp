// The methods of DeviceBackend that launch the kernels of kernels/blocks.h.

#include <algorithm>

#include "backends/cuda/device_backend.h"

namespace dgm {
namespace {

using torch::Tensor;

device::Matrix to_device_matrix(const Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return {};
  return {tensor.data_ptr<float>(), tensor.stride(0), tensor.dim() > 1 ? tensor.stride(1) : 0};
}

device::RowArrays to_row_arrays(const Tensor& x, const Tensor& context, const Tensor& log_det) {
  return {to_device_matrix(x), to_device_matrix(context), to_device_matrix(log_det)};
}

/// Allocates the tape of `plan`. It is never empty, since a null tape selects the kernel that does not
/// record.
Tensor allocate_tape(SequencePlan& plan, const Tensor& x) {
  Tensor tape = x.new_empty({plan.get_tape_size() + 1});
  plan.job.tape = tape.data_ptr<float>();
  return tape;
}

}  // namespace

bool DeviceBackend::can_fuse(const LayerSequence& sequence, const Tensor& x, const Tensor& context) const {
  return enables_preview_ && x.dtype() == torch::kFloat && x.numel() > 0 &&
         FusedBackend::can_fuse(sequence, x, context) &&
         SequencePlan(sequence, x, context, get_limits(x.device()), /*has_tape=*/true).is_supported();
}

Mapped DeviceBackend::run_forward(const LayerSequence& sequence, const Tensor& x, const Tensor& context,
                                  bool needs_value, Recording* recording) const {
  SequencePlan plan(sequence, x, context, get_limits(x.device()), recording != nullptr);
  Mapped result{x.new_empty({x.size(0), needs_value ? x.size(1) : 0}), x.new_empty({x.size(0)})};
  if (recording != nullptr) *recording = {allocate_tape(plan, x), plan.job.tile_rows};
  plan.job.runs_forward = true;
  plan.job.in = to_row_arrays(x, context, {});
  plan.job.out = to_row_arrays(result.value, {}, result.log_det);
  launch_blocks(plan.make_sequence_launch(), x.device());
  return result;
}

std::vector<Tensor> DeviceBackend::compute_parameter_gradients(SequencePlan& plan,
                                                               const LayerSequence& sequence,
                                                               const Tensor& x) const {
  const std::vector<int64_t>& offsets = plan.get_gradient_offsets();
  const Tensor flat = x.new_empty({offsets.back()});
  plan.job.runs_backward = true;
  plan.job.gradients = flat.data_ptr<float>();
  launch_blocks(plan.make_sequence_launch(), x.device());
  std::vector<Tensor> gradients(sequence.parameters.size());
  if (flat.numel() == 0 || std::ranges::any_of(sequence.parameters, &Tensor::requires_grad)) {
    if (flat.numel() > 0) launch_blocks(plan.make_gradient_launch(), x.device());
    for (const auto& [gradient, parameter, offset] : std::views::zip(gradients, sequence.parameters, offsets))
      gradient = flat.as_strided(parameter.sizes(), parameter.strides(), offset);
  }
  return gradients;
}

std::vector<Tensor> DeviceBackend::run_backward(const LayerSequence& sequence, const Tensor& x,
                                                const Tensor& context, const Recording& recording,
                                                const Mapped& d_result,
                                                const std::vector<bool>& needs_gradient) const {
  SequencePlan plan(sequence, x, context, get_limits(x.device()), /*has_tape=*/true, recording.tile_rows);
  std::vector<Tensor> gradients = {needs_gradient[0] ? x.new_empty(x.sizes()) : Tensor(),
                                   needs_gradient[1] ? x.new_empty(context.sizes()) : Tensor()};
  plan.job.tape = recording.tape.data_ptr<float>();
  plan.job.d_out = to_row_arrays(d_result.value, {}, d_result.log_det);
  plan.job.d_in = to_row_arrays(gradients[0], gradients[1], {});
  for (const Tensor& gradient : compute_parameter_gradients(plan, sequence, x))
    gradients.push_back(needs_gradient[gradients.size()] ? gradient : Tensor());
  return gradients;
}

ValueAndGradients DeviceBackend::run_both_passes(const LayerSequence& sequence, const Tensor& x,
                                                 const Tensor& context, const Tensor& d_log_det) const {
  SequencePlan plan(sequence, x, context, get_limits(x.device()), /*has_tape=*/true);
  const Tensor tape = allocate_tape(plan, x);
  const Tensor log_det = x.new_empty({x.size(0)});
  plan.job.runs_forward = true;
  plan.job.in = to_row_arrays(x, context, {});
  plan.job.out = to_row_arrays({}, {}, log_det);
  plan.job.d_out = to_row_arrays({}, {}, d_log_det);
  return {log_det, compute_parameter_gradients(plan, sequence, x)};
}

void DeviceBackend::update_adamw(AdamwState& state, const std::vector<Tensor>& gradients,
                                 const Tensor& loss) const {
  device::AdamJob job{};
  const auto is_supported = [](const Tensor& tensor) {
    return tensor.dtype() == torch::kFloat && tensor.numel() < INT32_MAX / 2;
  };
  if (!enables_preview_ || gradients.size() > job.tensors.size() ||
      !std::ranges::all_of(gradients, is_supported))
    return Backend::update_adamw(state, gradients, loss);

  for (size_t i = 0; i < gradients.size(); ++i) {
    const auto size = static_cast<int>(gradients[i].numel());
    job.tensors[i] = {state.parameters[i].data_ptr<float>(),
                      state.first_moments[i].data_ptr<float>(),
                      state.second_moments[i].data_ptr<float>(),
                      gradients[i].const_data_ptr<float>(),
                      size,
                      job.block_count};
    job.block_count += (size - 1) / device::AdamJob::kChunkSize + 1;
  }
  const Tensor float_loss = loss.to(torch::kFloat);
  const Tensor learning_rate = state.learning_rate.to(torch::kFloat);
  const Tensor partial_sums = gradients.front().new_empty({job.block_count + 1});
  job.tensor_count = static_cast<int>(gradients.size());
  job.decayed_count = static_cast<int>(state.decayed_count);
  job.weight_decay = state.weight_decay;
  job.clip_norm = state.clip_norm;
  job.loss = float_loss.const_data_ptr<float>();
  job.learning_rate = learning_rate.const_data_ptr<float>();
  job.step_count = state.step_count.data_ptr<float>();
  job.statistics = state.statistics.data_ptr<double>();
  job.partial_sums = partial_sums.data_ptr<float>();
  for (const auto kernel : {device::BlockLaunch::Kernel::kGradientNorm, device::BlockLaunch::Kernel::kAdam})
    launch_blocks({kernel, &job, job.block_count, device::kMaxBlockThreads, device::kMaxBlockThreads},
                  loss.device());
}

}  // namespace dgm
