#pragma once

#include <filesystem>
#include <functional>

#include "dgm/core/error.h"
#include "dgm/train/checkpoint.h"

namespace dgm {

/// A checkpoint stored in one file, which each write replaces atomically.
class CheckpointFile : public Checkpoint {
 public:
  /// If `resume` is true and `path` exists, `open` restores its state, or throws if a different run wrote it.
  CheckpointFile(std::filesystem::path path, bool resume) : path_(std::move(path)), resume_(resume) {}

  /// If set, receives write errors instead of `write` throwing them, so that training continues.
  std::function<void(const Error&)> on_failure;

  State open(const Identity& identity) override;
  void write(const State& state) override;

 private:
  std::filesystem::path path_;
  bool resume_;
  Identity identity_;
};

}  // namespace dgm
