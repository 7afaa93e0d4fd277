#include "backends/aten/differentiable_backward.h"

#include <torch/csrc/autograd/autograd.h>

namespace dgm {

using torch::autograd::variable_list;

variable_list run_differentiable_backward(const std::function<Mapped(const variable_list&)>& run_aten,
                                          variable_list inputs, const variable_list& d_outputs,
                                          const std::vector<bool>& needs_gradient) {
  // Aliases keep each derivative partial, even where one input was computed from another.
  variable_list variables;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (needs_gradient[i]) variables.push_back(inputs[i] = inputs[i].alias());
  }
  const Mapped result = run_aten(inputs);
  variable_list outputs;
  variable_list grad_outputs;
  for (const auto& [output, d_output] :
       {std::pair(result.value, d_outputs[0]), std::pair(result.log_det, d_outputs[1])}) {
    if (!d_output.defined() || !output.requires_grad()) continue;
    outputs.push_back(output);
    grad_outputs.push_back(d_output);
  }
  variable_list gradients(inputs.size());
  if (outputs.empty()) return gradients;
  const variable_list partials = torch::autograd::grad(outputs, variables, grad_outputs, true, true, true);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (needs_gradient[i]) gradients[i] = partials[next++];
  }
  return gradients;
}

}  // namespace dgm
