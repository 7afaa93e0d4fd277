#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace dgm {

/// Returns the open file descriptor that `path` names, as /dev/stdout and /dev/fd/3 do.
std::optional<int> find_named_descriptor(std::filesystem::path path);

/// Returns whether `path` is a device, a pipe or an open file descriptor, none of which can be replaced.
bool is_stream(const std::filesystem::path& path);

/// Returns the extension of `path` in lower case, with its dot, or "".
std::string get_extension(const std::filesystem::path& path);

/// Writes a file atomically: data goes to a temporary file in the target's directory, which `commit` renames.
/// A target for which `is_stream` is true is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path target);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// Throws if `target` cannot be opened for writing.
  static void check_writable(const std::filesystem::path& target);

  void write(std::string_view bytes);
  /// Overwrites the start of the file with `bytes`. Must be the last write. Throws for a stream.
  void rewrite_start(std::string_view bytes);
  /// Renames the file to its target, and syncs the contents and the directory entry to disk.
  void commit();

 private:
  [[noreturn]] void throw_write_error(int error) const;
  void sync_directory() const;

  std::filesystem::path requested_path_, target_path_, temporary_path_;
  int descriptor_ = -1;
  int64_t bytes_written_ = 0;
  bool is_unnamed_ = false;
};

}  // namespace dgm
