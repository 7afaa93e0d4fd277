#pragma once

#include <filesystem>

#include "dgm/core/model.h"

namespace dgm {

/// Writes `model` to `path` as a TorchScript file that loads without dgm; docs/export.md lists its methods.
/// The export traces a clone, so `model` must support `clone`. Throws, leaving `path` unchanged, if the
/// file's outputs differ from the model's on test inputs. Requires a build with DGM_TORCHSCRIPT.
void export_torchscript(const Model& model, const std::filesystem::path& path);

}  // namespace dgm
