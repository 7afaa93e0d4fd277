#include "tables/input.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/util/utf8.h>

#include <filesystem>

#include "core/checks.h"
#include "tables/arrow_result.h"

namespace dgm {

Input::Input(const std::string& source)
    : source_(source),
      name_(source == "-" ? "standard input" : source),
      stream_(source, name_),
      converter_(nullptr, iconv_close) {
  if (peek(1).empty()) fail("{} is empty", name_);
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(source, error);
  if (source != "-" && !error && !stream_.is_compressed()) size_ = size;
}

void Input::read_block() {
  constexpr unsigned kBlockBytes = 1U << 18U;
  const size_t old_size = buffer_.size();
  buffer_.resize(old_size + kBlockBytes);
  const size_t read_count = stream_.read({buffer_.data() + old_size, kBlockBytes});
  buffer_.resize(old_size + read_count);
  is_at_eof_ = read_count < kBlockBytes;
  if (!converter_) return;
  const std::string block = buffer_.substr(old_size);
  buffer_.resize(old_size);
  transcode(block);
}

void Input::transcode(std::string_view bytes) {
  pending_bytes_ += bytes;
  char* in = pending_bytes_.data();
  size_t input_remaining = pending_bytes_.size();
  size_t output_remaining = 4 * input_remaining;
  buffer_.resize(buffer_.size() + output_remaining);
  char* out = buffer_.data() + buffer_.size() - output_remaining;
  iconv(converter_.get(), &in, &input_remaining, &out, &output_remaining);
  transcoded_bytes_ += pending_bytes_.size() - input_remaining;
  if (input_remaining > 0 && (is_at_eof_ || errno != EINVAL))
    fail("{} is not {} text at byte {}", name_, encoding_, transcoded_bytes_);
  buffer_.resize(buffer_.size() - output_remaining);
  pending_bytes_.erase(0, pending_bytes_.size() - input_remaining);
}

std::string_view Input::peek(size_t count) {
  if (!is_at_eof_ && buffer_.size() - read_offset_ < count) {
    buffer_.erase(0, std::exchange(read_offset_, 0));
    if (size_) buffer_.reserve(std::min<uint64_t>(count, *size_) + (1U << 19U));
    while (!is_at_eof_ && buffer_.size() < count) read_block();
  }
  return std::string_view(buffer_).substr(read_offset_, count);
}

void Input::skip(size_t count) {
  read_offset_ += count;
  skipped_bytes_ += count;
  if (!is_at_eof_ || read_offset_ < buffer_.size()) return;
  std::string().swap(buffer_);
  read_offset_ = 0;
}

std::optional<uint64_t> Input::get_remaining_size() const {
  return size_ ? std::optional(*size_ - skipped_bytes_) : std::nullopt;
}

void Input::read_as_text(const std::string& encoding) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (!encoding.empty()) {
    iconv_t converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) == -1) fail<UsageError>("unknown encoding '{}'", encoding);
    converter_.reset(converter);
    encoding_ = encoding;
    size_.reset();
    transcode(std::exchange(buffer_, {}).substr(std::exchange(read_offset_, 0)));
  }
  if (peek(kByteOrderMark.size()) == kByteOrderMark) skip(kByteOrderMark.size());
}

void Input::check_text(std::string_view text) const {
  arrow::util::InitializeUTF8();
  const bool is_utf8 = arrow::util::ValidateUTF8(text);
  if (is_utf8 && !text.contains('\0')) return;
  fail(
      "{} contains {}, so it is not UTF-8 text, and it is not a Parquet, Feather, .npy or IDX file; for text "
      "in another encoding, pass a flag such as --encoding utf-16 or --encoding cp1252",
      name_, is_utf8 ? "a NUL byte" : "an invalid byte sequence");
}

std::pair<std::shared_ptr<arrow::io::RandomAccessFile>, int64_t> Input::open_random_access() {
  if (size_) return {unwrap_result(arrow::io::ReadableFile::Open(source_), name_), skipped_bytes_};
  peek(std::string::npos);
  return {std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::exchange(buffer_, {}))),
          std::exchange(read_offset_, 0)};
}

}  // namespace dgm
