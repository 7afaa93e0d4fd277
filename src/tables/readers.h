// The format-specific readers behind TableReader.
#pragma once

#include "dgm/tables/reader.h"
#include "tables/input.h"
#include "tables/number_column.h"

namespace dgm {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int64_t kMaxColumns = 100'000;

void check_column_count(const std::string& source, int64_t columns);

/// Reads the chunks of a file sequentially.
class ChunkReader {
 public:
  virtual ~ChunkReader() = default;

  /// Returns the next chunk, or null if it has no data rows. Requires `!is_done()`.
  virtual std::unique_ptr<Table> read_chunk() = 0;
  virtual bool is_done() const = 0;
  virtual DefaultDecimal get_default_decimal() const { return {.mark = '.'}; }
};

struct ArrayHeader {
  std::vector<int64_t> shape;
  torch::Dtype dtype;
  bool is_big_endian;
  bool is_column_major = false;  ///< Fortran order.
};

/// Both functions parse the header and advance `input` to the array data.
ArrayHeader read_npy_header(Input& input);
ArrayHeader read_idx_header(Input& input);

bool is_idx(std::string_view bytes);
bool is_parquet(Input& input);
bool is_feather(Input& input);
/// Throws if `input` has a recognized but unsupported format, such as an Excel workbook.
void check_format_is_supported(Input& input);
std::string format_npy_header(int64_t rows, int64_t columns);

std::unique_ptr<ChunkReader> open_array(Input& input, ArrayHeader header, ChunkSize size);
std::unique_ptr<ChunkReader> open_text(Input& input, const ReadOptions& options, ChunkSize size);
std::unique_ptr<ChunkReader> open_parquet(Input& input, ChunkSize size);
std::unique_ptr<ChunkReader> open_parquet_directory(const std::string& directory, ChunkSize size);
std::unique_ptr<ChunkReader> open_feather(Input& input, ChunkSize size);

/// `values` is [rows, columns].
std::unique_ptr<Table> make_array_table(std::string name, const torch::Tensor& values,
                                        std::vector<int64_t> image = {});
std::unique_ptr<Table> make_demo_table(const std::string& demo);

}  // namespace dgm
