#pragma once

// The safetensors container (github.com/huggingface/safetensors), with a checksum in its metadata.

#include <filesystem>
#include <map>
#include <string>

#include "dgm/core/module.h"

namespace dgm {

struct Archive {
  std::map<std::string, std::string> metadata;
  State tensors;
};

/// Writes `archive` to `path` atomically.
void write_archive(const std::filesystem::path& path, const Archive& archive);

/// Reads and validates the archive at `path`. Error messages omit the path, which the caller adds.
Archive read_archive(const std::filesystem::path& path);

}  // namespace dgm
