#include "dgm/factorized/embedded_made.h"

#include <torch/utils.h>

#include "backends/blocks.h"
#include "backends/tracing.h"
#include "core/tensors.h"

namespace dgm {

using torch::Tensor;

Tensor EmbeddedMade::compute_ordered_terms(const Tensor& x, const Tensor& context) const {
  const auto compute_block = [&](int64_t first, int64_t end) {
    const Tensor block = slice_rows(x, first, end);
    return Tensors{score_features(block, hide_absent_features(block), slice_rows(context, first, end))};
  };
  // A training batch stays whole, and is parallelized by the kernels.
  return (torch::GradMode::is_enabled() ? compute_block(0, INT32_MAX)
                                        : compute_in_blocks(x, count_row_values(), compute_block))[0];
}

WeightedDraws EmbeddedMade::draw_block(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  std::vector<Tensor> parameters;
  const Tensor known =
      traverse_cells(at::full_like(x, std::nan("")), context, get_cell_order(),
                     [&](const Cell& cell, const Tensor& cell_parameters) {
                       return draw_cell(cell, parameters.emplace_back(cell_parameters), x, noise);
                     });
  const Tensor is_missing = x.isnan();
  const auto compute_log_weight = [&] {
    return compute_terms(known, at::cat(parameters)).masked_fill(is_missing, 0).sum(1);
  };
  const auto skip_without_evidence = [&] {
    return is_missing.all().item<bool>() ? x.new_zeros({x.size(0)}) : compute_log_weight();
  };
  return {known, run_traceably(skip_without_evidence, compute_log_weight)};
}

}  // namespace dgm
