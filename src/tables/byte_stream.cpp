#include "tables/byte_stream.h"

#include <unistd.h>

#include <algorithm>

#include "core/checks.h"

namespace dgm {

ByteStream::ByteStream(const std::string& path, std::string name)
    : name_(std::move(name)),
      file_(path == "-" ? ::fdopen(::dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"), std::fclose),
      block_(size_t{1} << 16U, '\0') {
  constexpr int kGzipWindowBits = MAX_WBITS + 16;
  if (!file_) fail("cannot read {}: {}", name_, std::generic_category().message(errno));
  is_compressed_ = refill_block() && std::string_view(pending_).starts_with("\x1f\x8b");
  if (is_compressed_ && inflateInit2(&inflater_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
}

ByteStream::~ByteStream() {
  if (is_compressed_) inflateEnd(&inflater_);
}

size_t ByteStream::read_file(std::span<char> buffer) {
  const size_t count = std::fread(buffer.data(), 1, buffer.size(), file_.get());
  if (std::ferror(file_.get()) != 0)
    fail("cannot read {}: {}", name_, std::generic_category().message(errno));
  return count;
}

bool ByteStream::refill_block() {
  if (pending_.empty()) pending_ = {block_.data(), read_file(block_)};
  return !pending_.empty();
}

size_t ByteStream::read(std::span<char> buffer) {
  if (is_compressed_) return decompress(buffer);
  const size_t count = std::min(buffer.size(), pending_.size());
  std::ranges::copy(pending_.first(count), buffer.begin());
  pending_ = pending_.subspan(count);
  return count + read_file(buffer.subspan(count));
}

// zlib's gzread is unsuitable: it silently discards trailing data that is not a gzip member.
size_t ByteStream::decompress(std::span<char> buffer) {
  inflater_.next_out = reinterpret_cast<Bytef*>(buffer.data());
  inflater_.avail_out = buffer.size();
  while (inflater_.avail_out > 0 && (refill_block() || is_in_member_)) {
    if (!is_in_member_ && pending_.front() == '\0') {  // block devices and archivers pad with zeros
      pending_ = pending_.subspan(1);
      continue;
    }
    inflater_.next_in = reinterpret_cast<Bytef*>(pending_.data());
    inflater_.avail_in = pending_.size();
    const int status = inflate(&inflater_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      fail("cannot read {}: the gzip stream is {}", name_, status == Z_BUF_ERROR ? "truncated" : "corrupt");
    pending_ = pending_.last(inflater_.avail_in);
    is_in_member_ = status == Z_OK;
    if (!is_in_member_) inflateReset(&inflater_);
  }
  return buffer.size() - inflater_.avail_out;
}

}  // namespace dgm
