#include "dgm/core/module.h"

#include <torch/utils.h>

#include "core/checks.h"
#include "dgm/core/random.h"

namespace dgm {
namespace {

constexpr std::string_view kDerivedSuffix = ":derived";

}  // namespace

void Module::to(torch::Device device, torch::Dtype dtype, bool non_blocking) {
  to(dtype, non_blocking);
  to(device, non_blocking);
}

void Module::to(torch::Dtype dtype, bool non_blocking) {
  if (dtype != torch::kFloat && dtype != torch::kDouble) {
    fail<UsageError>("dtype must be float32 or float64, but is {}", c10::toString(dtype));
  }
  std::vector<torch::Tensor> originals;
  originals.reserve(exact_buffers_.size());
  for (const torch::Tensor& buffer : exact_buffers_) originals.push_back(buffer.variable_data());
  torch::nn::Module::to(dtype, non_blocking);
  for (size_t i = 0; i < exact_buffers_.size(); ++i) exact_buffers_[i].set_data(originals[i]);
  options_ = options_.dtype(dtype);
}

void Module::to(torch::Device device, bool non_blocking) {
  torch::nn::Module::to(device, non_blocking);
  options_ = options_.device(torch::empty({0}, device).device());  // "cuda" becomes "cuda:0"
}

std::shared_ptr<torch::nn::Module> Module::clone(const std::optional<torch::Device>& device) const {
  const InitScope init_scope(0);
  const std::shared_ptr<Module> copy = rebuild();
  copy->copy_from(*this, device);
  return copy;
}

void Module::clone_(torch::nn::Module& other, const std::optional<torch::Device>& device) {
  if (&other == this)
    fail<UsageError>("cannot clone {}: the parent module's reset() must construct a new instance", name());
  copy_from(dynamic_cast<const Module&>(other), device);
}

void Module::copy_from(const Module& other, const std::optional<torch::Device>& device) {
  to(device.value_or(other.options_.device()), other.weight_dtype());
  load_state_dict(*this, get_state_dict(other));
  const auto originals = other.named_parameters();
  for (auto& parameter : named_parameters())
    parameter->set_requires_grad(originals[parameter.key()].requires_grad());
  train(other.is_training());
}

std::shared_ptr<Module> Module::rebuild() const {
  fail<UsageError>("{} cannot be cloned, because it does not override rebuild()", name());
}

void Module::unify_options(const Module& child) {
  const torch::TensorOptions previous = std::exchange(options_, child.options_);
  if (previous.type_equal(options_)) return;
  if (children().size() == 1) {
    // `to` would write to the child, which other threads may be using.
    for (const torch::Tensor& buffer : buffers(/*recurse=*/false))
      buffer.set_data(buffer.to(options_.device()));
    return;
  }
  Module::to(previous.device().is_cpu() ? options_.device() : previous.device(),
             c10::promoteTypes(previous.dtype().toScalarType(), options_.dtype().toScalarType()));
}

void Module::match_options(const torch::Tensor& tensor) {
  Module::to(tensor.dtype() == torch::kDouble ? torch::kDouble : torch::kFloat);
  Module::to(tensor.device());
}

torch::Tensor Module::register_exact(const std::string& name, torch::Tensor tensor) {
  return exact_buffers_.emplace_back(register_buffer(name, std::move(tensor)));
}

torch::Tensor Module::register_derived(const std::string& name, torch::Tensor tensor) {
  return register_exact(name + std::string(kDerivedSuffix), std::move(tensor));
}

State get_state_dict(const torch::nn::Module& module) {
  State state = module.named_parameters();
  for (const auto& buffer : module.named_buffers()) {
    if (!buffer.key().ends_with(kDerivedSuffix)) state.insert(buffer.key(), buffer.value());
  }
  return state;
}

State copy_state_dict(const torch::nn::Module& module) {
  State state = get_state_dict(module);
  for (auto& item : state) item.value() = item->detach().clone();
  return state;
}

void load_state_dict(torch::nn::Module& module, const State& state) {
  State destination = get_state_dict(module);
  for (const auto& item : state) {
    if (!destination.contains(item.key())) fail("the model has no tensor '{}'", item.key());
  }
  for (const auto& item : destination) {
    const torch::Tensor* source = state.find(item.key());
    if (source == nullptr) fail("tensor '{}' is missing", item.key());
    if (source->sizes() != item->sizes()) {
      fail("tensor '{}' has shape {}, but {} is expected", item.key(), source->sizes(), item->sizes());
    }
  }
  const torch::NoGradGuard no_grad;
  for (auto& item : destination) item->copy_(state[item.key()]);
}

}  // namespace dgm
