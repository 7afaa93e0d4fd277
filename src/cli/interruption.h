#pragma once

#include "dgm/train/callbacks.h"

namespace dgm::cli {

/// Installs signal handlers: SIGINT and SIGTERM stop training at the next step, and SIGPIPE is ignored. A
/// second signal more than a second later terminates the process.
class InterruptHandler : public Callback {
 public:
  InterruptHandler();

  void on_step(Progress& progress) override;

  /// Terminates the process with the caught signal, so that the parent shell sees the interruption.
  static void reraise_signal();
};

}  // namespace dgm::cli
