#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace dgm {

/// The base class of layers and models. It extends torch::nn::Module with a tracked dtype and device, buffers
/// that are exempt from casts, and cloning without torch::nn::Cloneable.
class Module : public torch::nn::Module {
 public:
  void to(torch::Device device, torch::Dtype dtype, bool non_blocking = false) override;
  void to(torch::Dtype dtype, bool non_blocking = false) override;
  void to(torch::Device device, bool non_blocking = false) override;

  /// Returns a deep copy on `device`, without advancing LibTorch's global generator.
  std::shared_ptr<torch::nn::Module> clone(
      const std::optional<torch::Device>& device = std::nullopt) const override;

  /// Returns the dtype and device of the weights.
  const torch::TensorOptions& tensor_options() const { return options_; }

  torch::Dtype weight_dtype() const { return options_.dtype().toScalarType(); }
  /// Returns the dtype and device of converted inputs and of results.
  virtual torch::TensorOptions value_options() const { return options_; }

  /// Returns a newly initialized module of the same architecture. `clone` requires an override.
  virtual std::shared_ptr<Module> rebuild() const;

  /// Throws if a loaded buffer is invalid, such as an out-of-range index.
  virtual void check_state() const {}

 protected:
  /// Registers `tensor` as a buffer that is exempt from dtype casts.
  torch::Tensor register_exact(const std::string& name, torch::Tensor tensor);

  /// Registers `tensor` like `register_exact`, but excludes it from `get_state_dict`.
  torch::Tensor register_derived(const std::string& name, torch::Tensor tensor);

  /// Moves this module to the device of `tensor`, as float64 if `tensor` is and otherwise as float32.
  void match_options(const torch::Tensor& tensor);

  /// Registers `child` and inherits its dtype and device. If children differ, all are promoted to float64 or
  /// moved to the non-CPU device.
  template <class Child>
  std::shared_ptr<Child> add_child(const std::string& name, std::shared_ptr<Child> child) {
    register_module(name, child);
    unify_options(*child);
    return child;
  }

 private:
  // Called when a torch::nn::Cloneable parent is cloned.
  void clone_(torch::nn::Module& other, const std::optional<torch::Device>& device) override;
  void unify_options(const Module& child);
  void copy_from(const Module& other, const std::optional<torch::Device>& device);

  torch::TensorOptions options_ = torch::TensorOptions(torch::kCPU).dtype(torch::get_default_dtype());
  std::vector<torch::Tensor> exact_buffers_;
};

/// Returns `module.rebuild()` as an M.
template <class M>
std::shared_ptr<M> rebuild_module(const M& module) {
  return std::static_pointer_cast<M>(module.rebuild());
}

/// Returns `module.clone()` as an M.
template <class M>
std::shared_ptr<M> clone_module(const M& module) {
  return std::static_pointer_cast<M>(module.clone());
}

/// Returns `context` if `part` is conditional, and otherwise an undefined tensor.
template <class Part>
torch::Tensor select_context(const Part& part, const torch::Tensor& context) {
  return part.context() > 0 ? context : torch::Tensor();
}

using State = torch::OrderedDict<std::string, torch::Tensor>;

/// Returns the named parameters and persistent buffers of `module`, which share its storage.
State get_state_dict(const torch::nn::Module& module);

/// Returns a deep copy of `get_state_dict(module)`.
State copy_state_dict(const torch::nn::Module& module);

/// Copies `state` into `module`. Throws, without modifying it, if a name or shape does not match.
void load_state_dict(torch::nn::Module& module, const State& state);

}  // namespace dgm
