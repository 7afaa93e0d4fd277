#include "core/rows.h"

#include <ATen/ExpandUtils.h>

#include "core/cancellation.h"
#include "core/checks.h"

namespace dgm {
namespace {

torch::IntArrayRef get_leading_sizes(std::string_view name, const torch::Tensor& tensor, int64_t width) {
  if (!tensor.defined()) fail<UsageError>("{} must have shape [..., {}], but is undefined", name, width);
  if (tensor.dim() == 0 || tensor.size(-1) != width) {
    fail<UsageError>("{} must have shape [..., {}], but has shape {}", name, width, tensor.sizes());
  }
  return tensor.sizes().slice(0, tensor.dim() - 1);
}

torch::Tensor to_matrix(torch::Tensor tensor, const at::DimVector& leading,
                        const torch::TensorOptions& options) {
  if (tensor.dtype() != options.dtype() || tensor.device() != options.device()) tensor = tensor.to(options);
  if (tensor.is_neg()) tensor = tensor.resolve_neg();
  if (tensor.dim() == 2 && leading.size() == 1 && tensor.size(0) == leading[0]) return tensor;
  at::DimVector shape = leading;
  shape.push_back(tensor.size(-1));
  return tensor.expand(shape).reshape({c10::multiply_integers(leading), shape.back()});
}

}  // namespace

Rows::Rows(std::string_view name, const torch::Tensor& values, int64_t width,
           const torch::Tensor& raw_context, int64_t context_width, const torch::TensorOptions& options)
    : leading_(get_leading_sizes(name, values, width)) {
  throw_if_cancelled();
  if (context_width > 0) {
    const torch::IntArrayRef context_sizes = get_leading_sizes("context", raw_context, context_width);
    if (!at::are_expandable(leading_, context_sizes)) {
      fail<UsageError>("context of shape {} does not broadcast with {} of shape {}", raw_context.sizes(),
                       name, values.sizes());
    }
    leading_ = at::infer_size_dimvector(leading_, context_sizes);
    context = to_matrix(raw_context, leading_, options);
  } else if (raw_context.defined() && raw_context.numel() > 0) {
    fail<UsageError>("context must be empty for an unconditional module, but has shape {}",
                     raw_context.sizes());
  }
  x = to_matrix(values, leading_, options);
}

torch::Tensor Rows::unflatten(const torch::Tensor& result) const {
  if (leading_.size() == 1) return result;
  at::DimVector shape = leading_;
  shape.append(result.sizes().begin() + 1, result.sizes().end());
  return result.reshape(shape);
}

}  // namespace dgm
