#pragma once

#include "cli/shared_flags.h"

namespace dgm::cli {

Flags make_runtime_flags();
Flag make_samples_flag();

/// A command's device, dtype and verbosity. The constructor validates the flags and sets the thread count.
class Runtime {
 public:
  explicit Runtime(const Arguments& arguments);

  torch::Device get_device() const { return device_; }
  std::optional<torch::Dtype> get_dtype() const { return dtype_; }

  /// Loads the model file in the first operand, and applies --device, --dtype and --samples.
  std::shared_ptr<Model> load_any_model(const Arguments& arguments) const;
  /// Calls `load_any_model`, and throws if the result is not a TableModel.
  FittedModel load_model(const Arguments& arguments) const;

  /// Returns a logger that prints to standard error, with no notes under --quiet.
  Logger make_logger() const;

  bool is_quiet() const { return is_quiet_; }

  /// Prints `message` to stderr, unless --quiet is set.
  void print_note(const std::string& message) const;

 private:
  torch::Device device_ = torch::kCPU;
  std::optional<torch::Dtype> dtype_;
  bool is_quiet_;
};

}  // namespace dgm::cli
