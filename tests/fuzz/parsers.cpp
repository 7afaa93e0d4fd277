#include "fuzz/parsers.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/hash.h>
#include <sys/mman.h>
#include <torch/utils.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "dgm/dgm.h"
#include "dgm/tables/graph.h"
#include "dgm/tables/reader.h"

namespace dgm::test {
namespace {

/// Recomputes the header length and checksum in `bytes`, so that mutated model files pass validation.
void update_checksum(std::string& bytes) {
  constexpr std::string_view kKey = R"("checksum":"sha1:)";
  constexpr size_t kDigits = 40;
  const size_t key = bytes.find(kKey);
  if (key == std::string::npos || key < sizeof(uint64_t) || key + kKey.size() + kDigits > bytes.size())
    return;
  if (const size_t last = bytes.rfind("]}}"); last != std::string::npos && last > key) {
    const uint64_t length = std::min(bytes.find_first_not_of(' ', last + 3), bytes.size()) - sizeof(uint64_t);
    std::memcpy(bytes.data(), &length, sizeof length);
  }
  bytes.replace(key + kKey.size(), kDigits, kDigits, '0');
  bytes.replace(key + kKey.size(), kDigits, c10::sha1(bytes).str());
}

void exercise_model(const std::string& path) {
  const std::shared_ptr<Model> model = load(path);
  const torch::NoGradGuard no_grad;
  const torch::Tensor context = torch::zeros({1, model->context()});
  const torch::Tensor x = model->from_noise(torch::zeros({1, model->noise_features()}), context);
  if (model->is_exact()) model->log_prob(x, context);  // Monte Carlo estimates can time out
}

void exercise_table(const std::string& path) {
  TableReader reader(path, {}, {.rows = 5});
  while (const auto table = reader.read_chunk()) {
    const int column = static_cast<int>(table->names().size()) - 1;
    table->format_location(table->rows() - 1, column);
    if (const Clock clock = table->infer_time_format(column).clock; clock != Clock::kNone) {
      table->read_times(column, clock);
    } else if (table->is_text_column(column)) {
      table->encode_labels(column, table->find_labels(column));
    } else {
      table->read_numbers({0, column});
    }
  }
}

}  // namespace

std::string try_parse(std::string_view kind, std::string bytes) {
  if (kind == "model") update_checksum(bytes);
  if (bytes.starts_with("PAR1") || bytes.starts_with("ARROW1") || bytes.starts_with("\x1f\x8b"))
    return "";  // these formats are parsed by Arrow and zlib
  const int file = ::memfd_create("fuzz", 0);
  const auto close = c10::make_scope_exit([&] { ::close(file); });
  const std::string path = "/proc/self/fd/" + std::to_string(file);
  std::ofstream(path, std::ios::binary) << bytes;
  try {
    if (kind == "model") exercise_model(path);
    if (kind == "table") exercise_table(path);
    if (kind == "graph") read_graph(path, {"a", "b", "c d"});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace dgm::test
