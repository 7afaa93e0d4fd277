#pragma once

#include <iconv.h>

#include <memory>
#include <optional>
#include <string>

#include "tables/byte_stream.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace dgm {

/// A buffered ByteStream with lookahead and optional transcoding. The source "-" is standard input.
class Input {
 public:
  explicit Input(const std::string& source);

  /// The file name used in messages.
  const std::string& name() const { return name_; }

  /// Returns the next `count` bytes, or fewer at the end of the file. The next call invalidates the view.
  std::string_view peek(size_t count);
  void skip(size_t count);

  /// Returns the number of unread bytes, if it is known without reading them.
  std::optional<uint64_t> get_remaining_size() const;

  /// Transcodes the remaining input from `encoding`, if not empty, to UTF-8, and skips a byte order mark.
  void read_as_text(const std::string& encoding);

  /// Throws if `text` contains invalid UTF-8 or a NUL byte.
  void check_text(std::string_view text) const;

  /// Returns a seekable file and the offset of the unread input. Pipes and gzip files are buffered in memory.
  std::pair<std::shared_ptr<arrow::io::RandomAccessFile>, int64_t> open_random_access();

 private:
  void read_block();
  void transcode(std::string_view bytes);

  std::string source_, name_, encoding_;
  ByteStream stream_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_;
  std::optional<uint64_t> size_;
  std::string buffer_;
  std::string pending_bytes_;  // an incomplete multibyte character
  size_t read_offset_ = 0;
  uint64_t skipped_bytes_ = 0, transcoded_bytes_ = 0;
  bool is_at_eof_ = false;
};

}  // namespace dgm
