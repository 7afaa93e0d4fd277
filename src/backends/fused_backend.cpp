#include "backends/fused_backend.h"

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "backends/aten/differentiable_backward.h"

namespace dgm {
namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// A sequence without its parameters, which autograd saves.
struct SavedOps : torch::CustomClassHolder {
  SavedOps(const FusedBackend* fused_backend, const LayerSequence& sequence, int rows)
      : backend(fused_backend), ops(sequence.ops), constants(sequence.constants), tile_rows(rows) {}

  LayerSequence make_sequence(const variable_list& inputs) const {
    return {ops, {inputs.begin() + 2, inputs.end()}, constants};
  }

  const FusedBackend* backend;
  std::vector<LayerOp> ops;
  std::vector<Tensor> constants;
  int tile_rows;
};

/// A whole sequence as one autograd node.
struct FusedSequence : torch::autograd::Function<FusedSequence> {
  /// `inputs` is x, the context (without columns if there is none), and the parameters.
  static variable_list forward(AutogradContext* node, at::TensorList inputs, const FusedBackend* backend,
                               const LayerSequence* sequence, bool needs_value) {
    Recording recording;
    const Mapped result = backend->run_forward(*sequence, inputs[0], inputs[1], needs_value, &recording);
    variable_list saved = inputs.vec();
    saved.push_back(recording.tape);
    node->save_for_backward(std::move(saved));
    node->saved_data["ops"] =
        c10::IValue::make_capsule(c10::make_intrusive<SavedOps>(backend, *sequence, recording.tile_rows));
    node->set_materialize_grads(false);
    return {result.value, result.log_det};
  }

  static variable_list backward(AutogradContext* node, const variable_list& d_outputs) {
    const auto saved = c10::static_intrusive_pointer_cast<SavedOps>(node->saved_data["ops"].toCapsule());
    variable_list inputs = node->get_saved_variables();
    const Recording recording{inputs.back(), saved->tile_rows};
    inputs.pop_back();
    std::vector<bool> needs_gradient(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) needs_gradient[i] = node->needs_input_grad(i);

    const auto run_aten = [&](const variable_list& in) {
      return get_aten_backend().run(saved->make_sequence(in), in[0], in[1], /*needs_value=*/true);
    };
    variable_list gradients =
        torch::GradMode::is_enabled()
            ? run_differentiable_backward(run_aten, inputs, d_outputs, needs_gradient)
            : saved->backend->run_backward(saved->make_sequence(inputs), inputs[0], inputs[1], recording,
                                           {d_outputs[0], d_outputs[1]}, needs_gradient);
    gradients.resize(inputs.size() + 3);  // none for `backend`, `sequence` and `needs_value`
    return gradients;
  }
};

}  // namespace

bool FusedBackend::can_fuse(const LayerSequence& sequence, const Tensor& x, const Tensor& context) const {
  const auto is_compatible = [&](const Tensor& tensor) {
    return tensor.dtype() == x.dtype() && tensor.device() == x.device() && supports(tensor);
  };
  return (!context.defined() || is_compatible(context)) &&
         std::ranges::all_of(sequence.parameters,
                             [&](const Tensor& p) { return is_compatible(p) && p.is_contiguous(); });
}

Mapped FusedBackend::run(const LayerSequence& sequence, const Tensor& x, const Tensor& context,
                         bool needs_value) const {
  if (!can_fuse(sequence, x, context)) return Backend::run(sequence, x, context, needs_value);
  const auto requires_grad = [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
  if (!torch::GradMode::is_enabled() || !(requires_grad(x) || requires_grad(context) ||
                                          std::ranges::any_of(sequence.parameters, requires_grad)))
    return run_forward(sequence, x, context, needs_value, nullptr);

  variable_list inputs = {x, context.defined() ? context : torch::empty({x.size(0), 0}, x.options())};
  inputs.append_range(sequence.parameters);
  const variable_list outputs = FusedSequence::apply(at::TensorList(inputs), this, &sequence, needs_value);
  return {outputs[0], outputs[1]};
}

std::optional<ValueAndGradients> FusedBackend::compute_value_and_gradients(const LayerSequence& sequence,
                                                                           const Tensor& x,
                                                                           const Tensor& context,
                                                                           const Tensor& weight,
                                                                           double scale) const {
  if (!can_fuse(sequence, x, context) || !std::ranges::all_of(sequence.parameters, &Tensor::is_leaf))
    return std::nullopt;
  return run_both_passes(sequence, x, context,
                         weight.defined() ? weight * scale : x.new_full({x.size(0)}, scale));
}

}  // namespace dgm
