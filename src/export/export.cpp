#include "dgm/export/export.h"

#include "core/checks.h"
#include "dgm/export/torchscript.h"
#include "export/c/c_export.h"
#include "io/output_file.h"

namespace dgm {

std::vector<std::filesystem::path> export_model(const Model& model, const std::filesystem::path& path,
                                                const ExportOptions& options) {
  const std::string extension = get_extension(path);
  if (!std::ranges::contains(std::array{".c", ".pt", ".pth", ".ts", ".torchscript", ""}, extension))
    fail<UsageError>(
        "cannot write {}: unsupported extension '{}'; use .c for C source, or .pt, .pth, .ts or .torchscript "
        "for TorchScript",
        path.string(), extension);
  OutputFile::check_writable(path);
  if (extension == ".c") return c_export::write_files(model, path, options);
  if (options.fortran)
    fail<UsageError>("cannot write a Fortran module for {}: the extension must be .c", path.string());
#ifndef DGM_NO_TORCHSCRIPT
  export_torchscript(model, path);
  return {path};
#else
  fail<UsageError>("cannot write {}: dgm was built with DGM_TORCHSCRIPT off; use .c for C source",
                   path.string());
#endif
}

}  // namespace dgm
