#include "dgm/train/optimizer.h"

#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

#include <algorithm>

#include "backends/backend.h"
#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {

Optimizer::Optimizer(const std::vector<torch::Tensor>& parameters, double weight_decay, double clip_norm,
                     ProcessGroup group)
    : group_(std::move(group)) {
  check_at_least("weight_decay", weight_decay, 0);
  check_positive("clip_norm", clip_norm);
  std::vector<torch::Tensor> trainable;
  for (const torch::Tensor& parameter : parameters) {
    // A shared layer lists its parameters twice.
    if (parameter.requires_grad() && parameter.numel() > 0 &&
        indices_.emplace(parameter.unsafeGetTensorImpl(), 0).second)
      trainable.push_back(parameter);
  }
  const auto is_matrix = [](const torch::Tensor& parameter) { return parameter.dim() > 1; };
  const size_t matrix_count = std::ranges::stable_partition(trainable, is_matrix).begin() - trainable.begin();
  if (trainable.empty()) fail<UsageError>("the model has no parameters to train");
  for (size_t i = 0; i < trainable.size(); ++i) indices_[trainable[i].unsafeGetTensorImpl()] = i;
  adamw_ = std::make_shared<AdamwState>(std::move(trainable), matrix_count, weight_decay, clip_norm);
}

void Optimizer::set_learning_rate(double learning_rate) { adamw_->learning_rate.fill_(learning_rate); }
const std::vector<torch::Tensor>& Optimizer::parameters() const { return adamw_->parameters; }

std::vector<torch::Tensor> Optimizer::state() const {
  std::vector<torch::Tensor> tensors = {adamw_->step_count, adamw_->statistics};
  tensors.append_range(adamw_->first_moments);
  tensors.append_range(adamw_->second_moments);
  return tensors;
}

Optimizer::Statistics Optimizer::take_statistics() {
  const std::vector<double> sums = to_vector(adamw_->statistics);
  adamw_->statistics.zero_();
  return {std::llround(sums[0]), std::llround(sums[1]), sums[2] / (sums[0] - sums[1])};
}

torch::Tensor Optimizer::add_up(std::vector<torch::Tensor>& gradients, const torch::Tensor& loss) const {
  if (group_.size == 1) return loss;
  std::vector<torch::Tensor> flat = {loss.to(gradients.front().dtype()).view(1)};
  for (const torch::Tensor& gradient : gradients)
    flat.push_back(gradient.as_strided({gradient.numel()}, {1}));
  const torch::Tensor sums = group_.sum(at::cat(flat));
  for (int64_t offset = 1; torch::Tensor& gradient : gradients) {
    gradient = sums.as_strided(gradient.sizes(), gradient.strides(), offset).to(gradient.dtype());
    offset += gradient.numel();
  }
  return sums[0];
}

void Optimizer::step(const torch::Tensor& loss) {
  update(torch::autograd::grad({loss}, parameters(), {}, false, false, true), loss);
}

void Optimizer::step(const torch::Tensor& loss, const std::vector<torch::Tensor>& leaves,
                     const std::vector<torch::Tensor>& gradients) {
  std::vector<torch::Tensor> sums(parameters().size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    const auto entry = indices_.find(leaves[i].unsafeGetTensorImpl());
    if (entry == indices_.end()) continue;
    torch::Tensor& sum = sums[entry->second];
    sum = sum.defined() ? sum + gradients[i] : gradients[i];
  }
  update(std::move(sums), loss);
}

void Optimizer::update(std::vector<torch::Tensor> gradients, const torch::Tensor& loss) {
  const torch::NoGradGuard no_grad;
  for (size_t i = 0; i < gradients.size(); ++i) {
    // The kernels read raw memory, in the parameter's own layout.
    torch::Tensor& gradient = gradients[i];
    if (!gradient.defined()) {
      gradient = torch::zeros_like(parameters()[i]);
    } else if (gradient.strides() != parameters()[i].strides()) {
      gradient = torch::empty_like(parameters()[i]).copy_(gradient);
    }
  }
  const torch::Tensor total_loss = add_up(gradients, loss);
  select_backend(parameters().front()).update_adamw(*adamw_, gradients, total_loss);
}

}  // namespace dgm
