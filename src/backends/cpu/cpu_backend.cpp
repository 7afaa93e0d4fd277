#include <torch/csrc/autograd/custom_function.h>

#include "backends/aten/differentiable_backward.h"
#include "backends/cpu/adamw.h"
#include "backends/cpu/passes.h"
#include "backends/cpu/tiled.h"
#include "core/tensors.h"

namespace dgm {
namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Embedding look-ups as one autograd node, which is differentiable with respect to the table.
struct EmbeddingSum : torch::autograd::Function<EmbeddingSum> {
  static Tensor forward(AutogradContext* node, const Tensor& table, const Tensor& indices,
                        const Tensor& weights) {
    node->save_for_backward({table, indices, weights});
    return tiled::sum_embeddings(table, indices, weights);
  }

  static variable_list backward(AutogradContext* node, const variable_list& d_sums) {
    const variable_list inputs = node->get_saved_variables();
    if (!torch::GradMode::is_enabled())
      return {tiled::compute_table_gradient(d_sums[0].contiguous(), inputs[1], inputs[2], inputs[0].size(0)),
              {},
              {}};
    const auto run_aten = [](const variable_list& in) {
      return Mapped{get_aten_backend().sum_embeddings(in[0], in[1], in[2]), {}};
    };
    return run_differentiable_backward(run_aten, inputs, {d_sums[0], {}}, {true, false, false});
  }
};

/// Runs operations with the SIMD kernels.
class CpuBackend : public FusedBackend {
 public:
  bool supports(const Tensor& x) const override { return x.is_cpu() && has_readable_memory(x); }

  Mapped run_forward(const LayerSequence& sequence, const Tensor& x, const Tensor& context, bool needs_value,
                     Recording* recording) const override {
    return tiled::forward(sequence, x, context, needs_value, recording);
  }

  std::vector<Tensor> run_backward(const LayerSequence& sequence, const Tensor& x, const Tensor& context,
                                   const Recording& recording, const Mapped& d_result,
                                   const std::vector<bool>& needs_gradient) const override {
    return tiled::backward(sequence, x, context, recording, d_result, needs_gradient);
  }

  ValueAndGradients run_both_passes(const LayerSequence& sequence, const Tensor& x, const Tensor& context,
                                    const Tensor& d_log_det) const override {
    return tiled::compute_value_and_gradients(sequence, x, context, d_log_det);
  }

  Tensor apply_affine(const Tensor& bias, const Tensor& weight, const Tensor& x,
                      std::optional<Activation> activation) const override {
    if (torch::GradMode::is_enabled() || weight.dtype() != x.dtype() || x.numel() == 0)
      return Backend::apply_affine(bias, weight, x, activation);
    return tiled::apply_affine(bias, weight, x, activation);
  }

  Tensor sum_embeddings(const Tensor& table, const Tensor& indices, const Tensor& weights) const override {
    if (weights.requires_grad() || weights.dtype() != table.dtype() || !supports(table))
      return Backend::sum_embeddings(table, indices, weights);
    return EmbeddingSum::apply(table.contiguous(), indices.contiguous(), weights.contiguous());
  }

  Tensor sample_categories(const Tensor& logits, const Tensor& uniform) const override {
    if (logits.dtype() != uniform.dtype() || uniform.numel() == 0)
      return Backend::sample_categories(logits, uniform);
    const Tensor rows = uniform.view({-1, uniform.size(-1)});
    return tiled::sample_categories(logits.expand({rows.size(0), -1, rows.size(1)}), rows)
        .view_as(uniform)
        .to(torch::kLong);
  }

  // Returns the kernel's values even when autograd records, so they do not depend on the grad mode.
  Mapped standardize(const StandardizeParameters& parameters, Direction direction,
                     const Tensor& x) const override {
    if (x.dtype() != torch::kDouble || x.dim() != 2 || x.size(1) != parameters[0].size(0))
      return Backend::standardize(parameters, direction, x);
    Mapped kernel_result = tiled::standardize_columns(direction, at::stack(parameters, 1), x);
    if (!x.requires_grad() || !torch::GradMode::is_enabled()) return kernel_result;
    Mapped result = Backend::standardize(parameters, direction, x);
    result.value.detach().copy_(kernel_result.value);
    if (kernel_result.log_det.defined()) result.log_det.detach().copy_(kernel_result.log_det);
    return result;
  }

  MixtureKernel get_mixture_kernel() const override { return tiled::evaluate_mixture; }

  // Matrix products are faster for wide rows.
  std::optional<IncompleteMixtureResult> evaluate_incomplete_mixture(
      const IncompleteMixtureInput& input) const override {
    constexpr int64_t kMaxFeatures = 64;
    if (input.whiteners.dim() != 3 || input.x.size(1) > kMaxFeatures) return std::nullopt;
    IncompleteMixtureResult result = tiled::evaluate_incomplete_mixture(input);
    // NaN marks a singular precision, which the operators report.
    return contains_nan(result.terms) ? std::nullopt : std::optional(std::move(result));
  }

  void update_adamw(AdamwState& state, const std::vector<Tensor>& gradients,
                    const Tensor& loss) const override {
    tiled::update_adamw(state, gradients, loss.item<double>());
  }
};

}  // namespace

const Backend& get_cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace dgm
