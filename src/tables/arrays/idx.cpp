// MNIST's IDX format: two zero bytes, a type code, the dimension count, then the big-endian shape and data.

#include <map>

#include "core/checks.h"
#include "tables/readers.h"

namespace dgm {
namespace {

const std::map<char, torch::Dtype>& get_idx_dtypes() {
  static const std::map<char, torch::Dtype> types = {{0x08, torch::kByte},  {0x09, torch::kChar},
                                                     {0x0B, torch::kShort}, {0x0C, torch::kInt},
                                                     {0x0D, torch::kFloat}, {0x0E, torch::kDouble}};
  return types;
}

}  // namespace

bool is_idx(std::string_view bytes) {
  return bytes.size() > 4 && bytes[0] == 0 && bytes[1] == 0 && get_idx_dtypes().contains(bytes[2]);
}

ArrayHeader read_idx_header(Input& input) {
  const size_t dimension_count = static_cast<unsigned char>(input.peek(4)[3]);
  const size_t header_size = 4 * (1 + dimension_count);
  const std::string_view bytes = input.peek(header_size);
  if (dimension_count == 0) fail("{}: invalid header: the array has 0 dimensions", input.name());
  if (bytes.size() < header_size)
    fail("{}: truncated header: expected {} bytes, got {}", input.name(), header_size, bytes.size());
  ArrayHeader header{std::vector<int64_t>(dimension_count), get_idx_dtypes().at(bytes[2]),
                     /*is_big_endian=*/true};
  for (size_t i = 0; i < 4 * dimension_count; ++i)
    header.shape[i / 4] = 256 * header.shape[i / 4] + static_cast<unsigned char>(bytes[4 + i]);
  input.skip(bytes.size());
  return header;
}

}  // namespace dgm
