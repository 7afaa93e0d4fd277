#pragma once

#include <torch/types.h>

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "dgm/tables/table.h"

namespace arrow {
class RecordBatch;
}

namespace dgm {

class OutputFile;
class ParquetWriter;

/// A column of dates or times: `values` [rows] in the units of `clock`.
struct Times {
  torch::Tensor values;
  Clock clock;
  bool is_compact = false;
};

/// A block of adjacent columns: numbers [rows, columns] with NaN for empty cells, or a single column of text,
/// times or unconverted source cells.
using Cells = std::variant<torch::Tensor, std::vector<std::string>, Times, SourceColumn>;

/// Appends `values` [rows, columns.size()] to `blocks`, decoding the labels and times of `columns`.
void append_cells(const std::vector<Column>& columns, const torch::Tensor& values,
                  std::vector<Cells>& blocks);

/// Writes a table in chunks. `commit` creates the file atomically.
class TableWriter {
 public:
  /// The extension of `path` selects the format: .csv, .parquet, .npy, or .png if `image` is set. An empty
  /// `path` writes CSV to standard output, and nullopt builds the table in memory. `rows` must be exact only
  /// when writing .npy to a pipe.
  TableWriter(const std::optional<std::string>& path, std::vector<std::string> names, int64_t rows,
              std::optional<Image> image = {});
  ~TableWriter();
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;

  /// Throws if `path` is not writable or has an unknown extension. `may_be_images` allows .png.
  static void check_path(const std::string& path, bool may_be_images = false);

  /// Appends rows. The columns of `blocks`, concatenated, are the table's columns.
  void write(std::vector<Cells> blocks) { prepare_write(std::move(blocks))(); }
  /// Formats `blocks` in parallel, and returns a single-threaded task that writes the result.
  std::function<void()> prepare_write(std::vector<Cells> blocks);
  /// Finishes the output. Returns the in-memory table if `path` was nullopt, and null otherwise.
  std::unique_ptr<Table> commit();

 private:
  void write_bytes(std::string_view bytes);

  std::vector<std::string> names_;
  std::string header_;  // deferred until the first write, so that an earlier failure prints nothing
  std::string extension_;
  int64_t declared_rows_, rows_ = 0;
  std::optional<Image> image_;
  std::vector<torch::Tensor> pixels_;                                        // buffered until `commit`
  std::optional<std::vector<std::shared_ptr<arrow::RecordBatch>>> batches_;  // for in-memory output
  std::unique_ptr<OutputFile> file_;
  std::unique_ptr<ParquetWriter> parquet_;
};

}  // namespace dgm
