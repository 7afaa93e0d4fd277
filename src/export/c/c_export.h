#pragma once

#include "dgm/export/export.h"

namespace dgm::c_export {

/// Implements `export_model` for a `path` that ends in .c.
std::vector<std::filesystem::path> write_files(const Model& model, const std::filesystem::path& path,
                                               const ExportOptions& options);

}  // namespace dgm::c_export
