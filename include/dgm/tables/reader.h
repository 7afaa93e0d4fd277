#pragma once

#include <algorithm>

#include "dgm/tables/table.h"

namespace dgm {

class Input;
class ChunkReader;

/// Approximate upper limits on the size of a chunk.
struct ChunkSize {
  int64_t cells = 1 << 20;
  int64_t rows = 1 << 16;

  /// Returns the number of rows per chunk for a table with `column_count` columns.
  int64_t get_row_count(int64_t column_count) const {
    return std::clamp<int64_t>(cells / std::max<int64_t>(column_count, 1), 1, rows);
  }
};

/// Reads a table in chunks, in constant memory. All chunks have the same columns, and row numbers in error
/// messages are relative to the start of the file.
class TableReader {
 public:
  /// Opens `source`, which may be any source that `read_table` accepts.
  explicit TableReader(const std::string& source, const ReadOptions& options = {}, ChunkSize size = {});
  /// Reads the in-memory Arrow table `columns`.
  explicit TableReader(std::shared_ptr<arrow::Table> columns, ChunkSize size = {});
  ~TableReader();
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;

  /// Returns the next chunk, or null after the last. Throws if the table has no rows.
  std::unique_ptr<Table> read_chunk();

 private:
  std::shared_ptr<Table::File> file_;
  std::unique_ptr<Input> input_;  // null unless the source is a single file
  std::unique_ptr<ChunkReader> chunk_reader_;
  std::unique_ptr<Table> demo_;
  int64_t rows_ = 0;
};

}  // namespace dgm
