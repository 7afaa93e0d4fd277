#pragma once

#include <filesystem>
#include <memory>

#include "dgm/core/model.h"

namespace dgm {

/// The version of the format that `save` writes; docs/file-format.md describes it.
constexpr int kFormatVersion = 3;

/// Writes `model`, a TableModel or a model built by the registry, to `path`, which is unchanged on failure.
void save(const Model& model, const std::filesystem::path& path);

/// Returns the model stored at `path`, on the CPU and in evaluation mode. Executes no code from the file, and
/// throws Error if validation fails.
std::shared_ptr<Model> load(const std::filesystem::path& path);

}  // namespace dgm
