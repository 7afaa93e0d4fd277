#pragma once

#include <filesystem>

namespace dgm::cli {

/// An exclusive lock on a training run's output path, implemented with a hidden file in the same directory.
/// The operating system releases it when the process exits.
class RunLock {
 public:
  /// Throws if another process holds the lock. Does nothing on a file system without locks.
  explicit RunLock(const std::filesystem::path& model_path);
  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace dgm::cli
