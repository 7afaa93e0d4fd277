#include "io/safetensors.h"

#include <c10/util/hash.h>
#include <c10/util/safe_numerics.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "core/checks.h"
#include "io/checked_json.h"
#include "io/output_file.h"

namespace dgm {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kMaxDimensions = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

// The checksum is the SHA-1 of the whole file, computed with its own 40 digits set to zero.
constexpr std::string_view kChecksumKey = R"("checksum":"sha1:)";
constexpr size_t kChecksumDigits = 40;

using NamedDtype = std::pair<std::string_view, torch::Dtype>;
constexpr std::array<NamedDtype, 4> kDtypes = {
    {{"F64", torch::kDouble}, {"I64", torch::kLong}, {"F32", torch::kFloat}, {"BOOL", torch::kBool}}};

std::string_view to_safetensors_dtype(torch::Dtype dtype) {
  const auto* found = std::ranges::find(kDtypes, dtype, &NamedDtype::second);
  if (found == kDtypes.end()) fail("model files do not support {} tensors", c10::toString(dtype));
  return found->first;
}

torch::Dtype parse_safetensors_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDtypes, name, &NamedDtype::first);
  if (found == kDtypes.end()) fail("unknown tensor dtype {}", name);
  return found->second;
}

/// Writes the checksum into `bytes`, and returns whether the previously stored checksum was equal.
bool update_checksum(std::string& bytes, size_t header_end) {
  const size_t key = std::string_view(bytes).substr(0, header_end).find(kChecksumKey);
  const size_t checksum_offset = key + kChecksumKey.size();
  if (key == std::string::npos || checksum_offset + kChecksumDigits > header_end)
    fail("not a dgm model, or corrupt: the header has no checksum");
  const std::string stored = bytes.substr(checksum_offset, kChecksumDigits);
  bytes.replace(checksum_offset, kChecksumDigits, kChecksumDigits, '0');
  const std::string actual = c10::sha1(bytes).str();
  bytes.replace(checksum_offset, kChecksumDigits, actual);
  return stored == actual;
}

/// Returns the contents of `path` and the header's end offset. Rejects other formats before reading the data.
std::pair<std::string, size_t> read_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("{}", error.message());
  if (size == 0) fail("the file is empty");
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}", std::generic_category().message(errno));
  uint64_t header_length = 0;
  file.read(reinterpret_cast<char*>(&header_length), kLengthBytes);
  if (file.peek() != '{' || header_length > kMaxHeaderBytes)
    fail("not a dgm model, or corrupt: invalid safetensors header");
  if (kLengthBytes + header_length > size)
    fail("corrupt file: truncated header: expected {} bytes, got {}", kLengthBytes + header_length, size);
  std::string bytes(size, '\0');
  if (!file.seekg(0).read(bytes.data(), static_cast<std::streamsize>(size)))
    fail("failed to read {} bytes", size);
  return {std::move(bytes), kLengthBytes + header_length};
}

torch::Tensor read_tensor(const std::string& name, const json& entry, std::string_view data) {
  const torch::Dtype dtype = parse_safetensors_dtype(entry.at("dtype").get<std::string>());
  const std::vector<int64_t> shape = get_json_integers(entry.at("shape"));
  const uint64_t begin = get_json_integer(entry.at("data_offsets").at(0));
  const uint64_t end = get_json_integer(entry.at("data_offsets").at(1));
  uint64_t size = c10::elementSize(dtype);
  const bool is_invalid_shape =
      shape.size() > kMaxDimensions || std::ranges::any_of(shape, [&](int64_t extent) {
        return extent < 0 || extent > INT32_MAX ||
               c10::mul_overflows(size, static_cast<uint64_t>(extent), &size);
      });
  if (is_invalid_shape || begin > end || end > data.size() || end - begin != size)
    fail("tensor '{}': data_offsets [{}, {}] do not match shape [{}] or the file size", name, begin, end,
         fmt::join(shape, ", "));
  torch::Tensor tensor = torch::empty(shape, dtype);
  std::copy_n(data.data() + begin, size, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

}  // namespace

void write_archive(const std::filesystem::path& path, const Archive& archive) {
  json header = {{"__metadata__", archive.metadata}};
  header["__metadata__"]["checksum"] = "sha1:" + std::string(kChecksumDigits, '0');
  for (const auto& item : archive.tensors)
    header[item.key()]["dtype"] = to_safetensors_dtype(item->scalar_type());
  std::vector<torch::Tensor> ordered_tensors;
  size_t data_bytes = 0;
  for (const auto& [name, dtype] : kDtypes) {  // widest first, so that every tensor is aligned
    for (const auto& item : archive.tensors) {
      if (item->scalar_type() != dtype) continue;
      const torch::Tensor& tensor = ordered_tensors.emplace_back(item->detach().cpu().contiguous());
      json& entry = header[item.key()];
      entry["shape"] = tensor.sizes().vec();
      entry["data_offsets"] = {data_bytes, data_bytes + tensor.nbytes()};
      data_bytes += tensor.nbytes();
    }
  }
  std::string text = header.dump();
  text.append((kLengthBytes - text.size() % kLengthBytes) % kLengthBytes, ' ');
  const uint64_t header_length = text.size();
  std::string bytes = std::string(reinterpret_cast<const char*>(&header_length), kLengthBytes) + text;
  bytes.reserve(bytes.size() + data_bytes);
  for (const torch::Tensor& tensor : ordered_tensors)
    bytes.append(static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
  update_checksum(bytes, kLengthBytes + header_length);
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

Archive read_archive(const std::filesystem::path& path) {
  auto [bytes, header_end] = read_bytes(path);
  if (!update_checksum(bytes, header_end)) fail("corrupt file: checksum mismatch");
  const std::string_view contents = bytes;
  const json header = parse_header_json(contents.substr(kLengthBytes, header_end - kLengthBytes));
  Archive archive{header.at("__metadata__").get<std::map<std::string, std::string>>(), State()};
  size_t used_bytes = header_end;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    used_bytes +=
        archive.tensors.insert(name, read_tensor(name, entry, contents.substr(header_end))).nbytes();
    if (used_bytes > contents.size()) fail("corrupt file: tensors overlap");
  }
  return archive;
}

}  // namespace dgm
