#pragma once

#include <filesystem>

#include "dgm/core/model.h"

namespace dgm {

/// Options of `export_model`.
struct ExportOptions {
  bool fortran = false;  ///< Whether to add a Fortran module to C source.
};

/// Writes `model` in the format that the extension of `path` names, and returns the paths of the files. For
/// NAME.c those are C99 source and NAME.h, and NAME.f90 with `options.fortran`. For .pt, .pth, .ts,
/// .torchscript or no extension, it calls `export_torchscript`. docs/export.md describes both. On failure,
/// existing files are unchanged.
std::vector<std::filesystem::path> export_model(const Model& model, const std::filesystem::path& path,
                                                const ExportOptions& options = {});

}  // namespace dgm
