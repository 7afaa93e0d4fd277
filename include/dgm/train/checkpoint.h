#pragma once

#include <map>
#include <string>

#include "dgm/core/module.h"

namespace dgm {

/// Stores the state from which an interrupted run resumes. CheckpointFile is the standard implementation.
class Checkpoint {
 public:
  /// The named properties that identify a run: its model, data and options.
  using Identity = std::map<std::string, std::string>;

  virtual ~Checkpoint() = default;

  /// Returns the state saved by the run `identity`, or an empty one. Called once, before the first step.
  virtual State open(const Identity& identity) = 0;

  /// Replaces the saved state with `state`.
  virtual void write(const State& state) = 0;
};

}  // namespace dgm
