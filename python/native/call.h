#pragma once

#include <mutex>

#include "core/cancellation.h"
#include "dgm/api/logger.h"
#include "dgm/train/callbacks.h"

namespace dgm::python {

/// The state of one call that runs without the GIL. Python polls it from another thread, so C++ never calls
/// Python.
class Call : public Callback {
 public:
  /// The estimated seconds left, and the training and validation losses.
  using Status = std::tuple<std::optional<double>, double, std::optional<double>>;

  Logger make_logger() {
    return {.on_warning = [this](const std::string& message) { warnings_.push_back(message); }};
  }
  CancellationScope make_scope() const { return CancellationScope(&is_cancelled_); }
  void cancel() { is_cancelled_ = true; }

  void on_step(Progress& progress) override {
    if (is_cancelled_) throw Cancelled();
    const std::scoped_lock lock(mutex_);
    status_ = {progress.seconds_left, progress.loss, progress.valid_loss};
  }

  Status get_status() const {
    const std::scoped_lock lock(mutex_);
    return status_;
  }
  /// Requires that the call has ended.
  const std::vector<std::string>& get_warnings() const { return warnings_; }

 private:
  std::atomic<bool> is_cancelled_ = false;
  std::vector<std::string> warnings_;
  mutable std::mutex mutex_;
  Status status_ = {std::nullopt, NAN, std::nullopt};
};

}  // namespace dgm::python
