#pragma once

// Validation of the estimators' arguments.

#include "core/checks.h"
#include "dgm/montecarlo/estimate.h"

namespace dgm::montecarlo {

/// Returns `function(x)` as a float64 CPU tensor. Throws UsageError, citing `name`, unless its shape is [n].
inline torch::Tensor evaluate_function(std::string_view name, const Function& function,
                                       const torch::Tensor& x) {
  const torch::Tensor values = function(x);
  check_shape(fmt::format("the result of {}", name), values, {x.size(0)});
  return values.to(torch::kCPU, torch::kDouble);
}

/// Returns `options.context`. Throws UsageError if it has more elements than one context row of `model`.
inline torch::Tensor get_single_context(const Model& model, const Options& options) {
  if (options.context.defined() && options.context.numel() > model.context())
    check_shape("context", options.context, {model.context()});
  return options.context;
}

}  // namespace dgm::montecarlo
