#pragma once

#include <cstdio>

#include "dgm/train/callbacks.h"

namespace dgm::cli {

/// Writes one JSON line per validation check. After a write error, it warns once and stops logging.
class MetricsLog : public Callback {
 public:
  /// Opens `path` on the first write, and truncates it unless `append` is true.
  MetricsLog(std::string path, std::string model, bool append)
      : path_(std::move(path)), model_(std::move(model)), append_(append) {}

  void on_check(Progress& progress) override { on_member_check(model_, progress); }
  void on_member_check(const std::string& member, const Progress& progress) override;

 private:
  std::string path_, model_;
  bool append_;
  bool has_failed_ = false;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace dgm::cli
