#pragma once

#include "dgm/train/callbacks.h"

namespace dgm::cli {

/// Shows training progress on stderr: a progress bar on a terminal, and periodic log lines otherwise.
class ProgressDisplay : public Callback {
 public:
  explicit ProgressDisplay(std::optional<double> max_seconds);

  void on_step(Progress& progress) override;
  void on_end(Progress& progress) override;

 private:
  bool is_terminal_;
  std::optional<double> max_seconds_;
  double last_update_seconds_ = 0;
};

/// Formats `seconds` as, for example, "42 s" or "3 min 05 s".
std::string format_duration(double seconds);

}  // namespace dgm::cli
