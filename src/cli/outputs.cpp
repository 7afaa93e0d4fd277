#include "cli/outputs.h"

#include <filesystem>

#include "dgm/tables/writer.h"
#include "io/output_file.h"

namespace dgm::cli {

Flag make_table_output_flag() {
  return {"out", "FILE", "a .csv, .parquet or .npy file (default: CSV on standard output)"};
}

std::string parse_writable_path(const Arguments& arguments, const std::string& flag) {
  std::string path = arguments.get_string(flag).value_or("");
  std::vector<std::string> inputs = arguments.inputs();
  std::ranges::replace(inputs, std::string("-"), std::string("/dev/stdin"));
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) && std::filesystem::equivalent(path, input, ignored))
      fail<UsageError>("--{} {} would overwrite this command's own input", flag, path);
    if (path.empty() || path == "-" || !std::filesystem::is_directory(input, ignored)) continue;
    const std::string resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(path), ignored);
    if (resolved.starts_with((std::filesystem::canonical(input) / "").string()))
      fail<UsageError>("--{} {} is inside the directory {}, which this command reads", flag, path, input);
  }
  return path;
}

std::string parse_output_path(const Arguments& arguments) {
  const std::string path = parse_writable_path(arguments, "out");
  return path == "-" ? "" : path;
}

std::string parse_table_output_path(const Arguments& arguments, bool allows_images) {
  std::string path = parse_output_path(arguments);
  TableWriter::check_path(path, allows_images);
  return path;
}

std::string parse_required_output_path(const Arguments& arguments, std::string_view description,
                                       const std::vector<std::string>& extensions) {
  std::string path = parse_output_path(arguments);
  if (path.empty()) fail<UsageError>("--out is missing: specify the output path for {}", description);
  const std::string extension = get_extension(path);
  if (!extensions.empty() && !extension.empty() && !std::ranges::contains(extensions, extension))
    fail<UsageError>("cannot write {}: unsupported extension '{}'; {} requires one of {}", path, extension,
                     description, fmt::join(extensions, ", "));
  return path;
}

}  // namespace dgm::cli
