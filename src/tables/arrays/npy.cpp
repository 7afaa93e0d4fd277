// NumPy's .npy format, versions 1 to 3: a magic string, a Python dict literal, and the raw array.

#include <algorithm>
#include <cstring>
#include <map>

#include "core/checks.h"
#include "core/text.h"
#include "tables/readers.h"

namespace dgm {
namespace {

/// Returns the value of `key` in `header`, between the delimiters `open` and `close`.
std::string_view find_npy_field(std::string_view header, std::string_view key, char open, char close) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return {};
  std::string_view rest = trim(header.substr(colon + 1));
  if (!rest.starts_with(open)) return {};
  rest.remove_prefix(1);
  return rest.substr(0, rest.find(close));
}

torch::Dtype parse_npy_dtype(const std::string& name, std::string_view descr) {
  static const std::map<std::string_view, torch::Dtype> dtypes = {
      {"f8", torch::kDouble}, {"f4", torch::kFloat},  {"f2", torch::kHalf}, {"i8", torch::kLong},
      {"i4", torch::kInt},    {"i2", torch::kShort},  {"i1", torch::kChar}, {"u8", torch::kUInt64},
      {"u4", torch::kUInt32}, {"u2", torch::kUInt16}, {"u1", torch::kByte}, {"b1", torch::kByte}};
  const auto found = descr.empty() ? dtypes.end() : dtypes.find(descr.substr(1));
  if (found == dtypes.end())
    fail("{}: unsupported dtype '{:.60}'; expected a plain array of real numbers", name, descr);
  return found->second;
}

}  // namespace

ArrayHeader read_npy_header(Input& input) {
  constexpr uint32_t kMaxHeaderBytes = 1U << 16U;
  const std::string& name = input.name();
  const size_t length_offset = kNpyMagic.size() + 2;
  const std::string_view start = input.peek(length_offset + 4);
  if (start.size() < length_offset + 4)
    fail("{}: truncated header: expected at least {} bytes, got {}", name, length_offset + 4, start.size());
  const size_t length_bytes = start[kNpyMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, start.data() + length_offset, length_bytes);
  if (length > kMaxHeaderBytes)
    fail("{} has a header of {} bytes, which exceeds the limit of {}", name, length, kMaxHeaderBytes);
  input.skip(length_offset + length_bytes);

  const std::string_view dict = input.peek(length);
  const std::string_view descr = find_npy_field(dict, "'descr'", '\'', '\'');
  ArrayHeader header{.shape = {},
                     .dtype = parse_npy_dtype(name, descr),
                     .is_big_endian = descr.starts_with('>'),
                     .is_column_major = !find_npy_field(dict, "'fortran_order'", 'T', ',').empty()};
  for (const std::string& extent : split_list(find_npy_field(dict, "'shape'", '(', ')'))) {
    if (!extent.empty()) header.shape.push_back(parse_number<int64_t>(extent).value_or(-1));
  }
  input.skip(dict.size());
  return header;
}

std::string format_npy_header(int64_t rows, int64_t columns) {
  constexpr int kDictBytes = 118;  // so that the data starts at byte 128
  const std::string dict =
      fmt::format("{{'descr': '<f8', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
  return std::string(kNpyMagic) + std::string{1, 0, kDictBytes, 0} +
         fmt::format("{:<{}}\n", dict, kDictBytes - 1);
}

}  // namespace dgm
