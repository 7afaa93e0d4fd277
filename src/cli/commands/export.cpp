#include "dgm/export/export.h"

#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"
#include "io/output_file.h"

namespace dgm::cli {
namespace {

void run_export(const Arguments& arguments) {
  const std::string path = parse_required_output_path(arguments, "the export");
  const Runtime runtime(arguments);
  std::vector<std::string> names;
  for (const auto& file :
       export_model(*runtime.load_any_model(arguments), path, {.fortran = arguments.has("fortran")}))
    names.push_back(file);
  runtime.print_note(
      fmt::format("wrote {}{}", fmt::join(names, ", "),
                  get_extension(path) == ".c" ? "" : ", which matches the model on test inputs"));
}

}  // namespace

Command make_export_command() {
  const Flags flags = {
      {"out", "FILE", "NAME.c for C source and its header NAME.h, or NAME.pt for TorchScript"},
      {"fortran", "", "with NAME.c, also write the Fortran module NAME.f90"},
      make_samples_flag()};
  return {"export",
          {"MODEL"},
          "the model as plain C, or as a TorchScript file",
          flags + make_runtime_flags(),
          run_export};
}

}  // namespace dgm::cli
