#pragma once

#include "tables/arrow_table.h"

namespace parquet::arrow {
class FileReader;
}

namespace dgm {

/// Reads one Parquet file in batches, and verifies its page checksums.
class ParquetReader {
 public:
  /// Legacy INT96 timestamps are read in nanoseconds or, with `uses_microseconds`, in microseconds.
  ParquetReader(std::string name, std::shared_ptr<arrow::io::RandomAccessFile> file, ChunkSize size,
                bool uses_microseconds);
  ~ParquetReader();
  ParquetReader(const ParquetReader&) = delete;
  ParquetReader& operator=(const ParquetReader&) = delete;

  /// Returns whether an INT96 timestamp is outside the years 1678 to 2261, which 64-bit nanoseconds cover.
  static bool exceeds_int96_nanosecond_range(const std::string& name,
                                             const std::shared_ptr<arrow::io::RandomAccessFile>& file);

  std::shared_ptr<arrow::Schema> get_schema() const;
  /// Returns the next batch, or null after the last.
  std::shared_ptr<arrow::Table> read_batch();

 private:
  std::string name_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  int64_t remaining_rows_ = 0;
};

}  // namespace dgm
