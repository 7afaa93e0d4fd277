#include "backends/aten/network_pass.h"

#include <torch/utils.h>

#include "backends/backend.h"
#include "backends/cpu/workspace.h"
#include "backends/tracing.h"

namespace dgm {

NetworkPass::NetworkPass(const NetworkLayout& layout, std::span<const torch::Tensor> weights,
                         std::span<const torch::Tensor> masks, std::optional<Copies> copies)
    : layout_(layout), masks_(masks), hidden_(layout.layers()) {
  for (int layer = 0; layer < layout.layers(); ++layer) {
    const auto select_copies = [&](const torch::Tensor& tensor) {
      const int64_t outputs = layout.width(layer + 1);
      return copies ? tensor.narrow(0, copies->first * outputs, copies->count * outputs)
                          .unflatten(0, {copies->count, outputs})
                    : tensor;
    };
    weights_.push_back(select_copies(weights[2 * layer]));
    biases_.push_back(select_copies(weights[2 * layer + 1]).unsqueeze(-1));
  }
}

/// Appends `units` to the cache of `layer` at `first`, and returns the filled part. It writes in place unless
/// autograd or a trace needs the earlier values.
torch::Tensor NetworkPass::append_units(int layer, int first, const torch::Tensor& units) {
  torch::Tensor& cache = hidden_[layer];
  if (first == 0) return cache = units;
  if (torch::GradMode::is_enabled() || is_tracing()) return cache = at::cat({cache, units}, -2);
  if (cache.size(-2) < layout_.width(layer + 1)) {
    at::DimVector shape(units.sizes());
    shape.end()[-2] = layout_.width(layer + 1);
    const torch::Tensor buffer =
        units.is_cpu() ? tiled::allocate_pooled(c10::multiply_integers(shape), units).view(shape)
                       : units.new_empty(shape);
    buffer.narrow(-2, 0, first).copy_(cache);
    cache = buffer;
  }
  cache.narrow(-2, first, units.size(-2)).copy_(units);
  return cache.narrow(-2, 0, first + units.size(-2));
}

torch::Tensor NetworkPass::run_stages(const torch::Tensor& inputs, int begin, int end) {
  torch::Tensor previous = inputs.narrow(-2, 0, layout_.starts[0][end]);
  for (int layer = 0; layer < layout_.layers(); ++layer) {
    const int first = layout_.starts[layer + 1][begin];
    const int last = layout_.starts[layer + 1][end];
    const torch::Tensor bias = biases_[layer].slice(-2, first, last);
    const auto slice_block = [&](const torch::Tensor& tensor) {
      return tensor.slice(-2, first, last).slice(-1, 0, layout_.starts[layer][end]);
    };
    // One stage's block is dense.
    const bool is_masked = masks_[layer].defined() && end - begin > 1;
    const torch::Tensor weight =
        is_masked ? slice_block(weights_[layer]) * slice_block(masks_[layer]) : slice_block(weights_[layer]);
    const bool is_hidden = layer + 1 < layout_.layers();
    torch::Tensor units = select_backend(previous).apply_affine(
        bias, weight, previous, is_hidden ? std::optional(layout_.activation) : std::nullopt);
    if (!is_hidden) return units;
    previous = append_units(layer, first, units);
  }
  return previous;
}

}  // namespace dgm
