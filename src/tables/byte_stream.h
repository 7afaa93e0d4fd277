#pragma once

#include <zlib.h>

#include <cstdio>
#include <memory>
#include <span>
#include <string>

namespace dgm {

/// Reads a file, or standard input for "-", and decompresses gzip transparently.
class ByteStream {
 public:
  /// `name` identifies `path` in error messages.
  ByteStream(const std::string& path, std::string name);
  ~ByteStream();
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  bool is_compressed() const { return is_compressed_; }

  /// Reads into `buffer`. Returns the byte count, which is less than its size only at the end of the file.
  size_t read(std::span<char> buffer);

 private:
  size_t read_file(std::span<char> buffer);
  /// Reads a block if `pending_` is empty. Returns false at the end of the file.
  bool refill_block();
  size_t decompress(std::span<char> buffer);

  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::string block_;
  std::span<char> pending_;  // the unread part of `block_`
  z_stream inflater_{};
  bool is_compressed_ = false, is_in_member_ = false;
};

}  // namespace dgm
