#include "io/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "core/checks.h"
#include "core/text.h"

namespace dgm {

std::optional<int> find_named_descriptor(std::filesystem::path path) {
  constexpr int kMaxSymlinkDepth = 40;
  std::error_code error;
  for (int depth = 0; depth < kMaxSymlinkDepth && std::filesystem::is_symlink(path, error); ++depth) {
    if (std::filesystem::equivalent(path.parent_path() / ".", "/proc/self/fd", error))
      return parse_number<int>(path.filename().string());
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  return std::nullopt;
}

std::string get_extension(const std::filesystem::path& path) { return to_lower(path.extension().string()); }

bool is_stream(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  return find_named_descriptor(path) ||
         (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status));
}

OutputFile::OutputFile(std::filesystem::path target)
    : requested_path_(std::move(target)), target_path_(requested_path_) {
  struct stat existing{};
  const bool exists = ::stat(requested_path_.c_str(), &existing) == 0;
  if (const std::optional<int> descriptor = find_named_descriptor(requested_path_)) {
    descriptor_ = ::fcntl(*descriptor, F_DUPFD_CLOEXEC, 0);  // shares the offset and O_APPEND
  } else if (is_stream(requested_path_)) {
    descriptor_ = ::open(requested_path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (!exists && (errno != ENOENT || !requested_path_.has_filename())) throw_write_error(errno);
    if (exists && ::access(requested_path_.c_str(), W_OK) != 0) throw_write_error(errno);
    if (exists) target_path_ = std::filesystem::canonical(requested_path_);  // replace the symlink's target
    temporary_path_ = target_path_.parent_path() / fmt::format(".dgm-{:08x}.tmp", std::random_device()());
    // An unnamed file is deleted if the process is killed. Not every file system supports O_TMPFILE.
    descriptor_ = ::open((target_path_.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    is_unnamed_ = descriptor_ >= 0;
    if (!is_unnamed_)
      descriptor_ = ::open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (exists && descriptor_ >= 0) ::fchmod(descriptor_, existing.st_mode & 0777U);
  }
  if (descriptor_ < 0) throw_write_error(errno);
}

OutputFile::~OutputFile() {
  ::close(descriptor_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
}

void OutputFile::check_writable(const std::filesystem::path& target) {
  std::error_code ignored;
  // Opening and closing a FIFO would send EOF to its reader.
  if (!std::filesystem::is_fifo(target, ignored)) const OutputFile probe(target);
}

void OutputFile::write(std::string_view bytes) {
  const int64_t start_offset = bytes_written_;
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_write_error(errno);
    if (written > 0) bytes.remove_prefix(written);
    bytes_written_ += std::max<ssize_t>(written, 0);
  }
  // Flush and evict data beyond `kMaxCachedBytes` from the page cache, so that large outputs reuse pages.
  constexpr int64_t kMaxCachedBytes = 32 << 20;
  constexpr int64_t kEvictionIntervalBytes = 8 << 20;
  if (bytes_written_ > kMaxCachedBytes &&
      bytes_written_ / kEvictionIntervalBytes > start_offset / kEvictionIntervalBytes)
    ::posix_fadvise(descriptor_, kMaxCachedBytes, 0, POSIX_FADV_DONTNEED);
}

void OutputFile::rewrite_start(std::string_view bytes) {
  if (temporary_path_.empty()) throw_write_error(ESPIPE);
  if (::lseek(descriptor_, 0, SEEK_SET) != 0) throw_write_error(errno);
  write(bytes);
}

void OutputFile::commit() {
  if (temporary_path_.empty()) return;
  const std::string descriptor_path = fmt::format("/proc/self/fd/{}", descriptor_);
  if (::fsync(descriptor_) != 0 ||
      (is_unnamed_ && ::linkat(AT_FDCWD, descriptor_path.c_str(), AT_FDCWD, temporary_path_.c_str(),
                               AT_SYMLINK_FOLLOW) != 0) ||
      ::rename(temporary_path_.c_str(), target_path_.c_str()) != 0)
    throw_write_error(errno);
  temporary_path_.clear();
  sync_directory();
}

void OutputFile::sync_directory() const {
  const int directory =
      ::open((target_path_.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;  // a directory may be writable and not readable
  const int error = ::fsync(directory) == 0 ? 0 : errno;
  ::close(directory);
  if (error != 0 && error != EINVAL) throw_write_error(error);  // EINVAL: directory fsync is unsupported
}

void OutputFile::throw_write_error(int error) const {
  fail("cannot write {}: {}", requested_path_.string(), std::generic_category().message(error));
}

}  // namespace dgm
