#pragma once

#include <functional>
#include <string>

namespace dgm {

/// Receives the messages of `fit` and of a FittedModel, on the calling thread. Either callback may be empty.
struct Logger {
  /// Receives conditions that affect the result, such as skipped rows.
  std::function<void(const std::string&)> on_warning = {};
  /// Receives informational messages, such as the inferred column types.
  std::function<void(const std::string&)> on_note = {};

  /// Passes `message` to `on_warning`, if it is set.
  void warn(const std::string& message) const {
    if (on_warning) on_warning(message);
  }
  /// Passes `message` to `on_note`, if it is set.
  void note(const std::string& message) const {
    if (on_note) on_note(message);
  }
};

}  // namespace dgm
