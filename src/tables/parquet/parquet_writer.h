#pragma once

#include "dgm/tables/writer.h"

namespace parquet::arrow {
class FileWriter;
}

namespace dgm {

/// Writes Parquet with the column types that make_record_batch assigns to the first batch.
class ParquetWriter {
 public:
  ParquetWriter(OutputFile& file, std::vector<std::string> names);
  ~ParquetWriter();
  ParquetWriter(const ParquetWriter&) = delete;
  ParquetWriter& operator=(const ParquetWriter&) = delete;

  /// Appends `rows` rows. Tensors in `blocks` must be float64 on the CPU.
  void write(const std::vector<Cells>& blocks, int64_t rows);
  void close();

 private:
  class Sink;

  std::vector<std::string> names_;
  std::shared_ptr<Sink> sink_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

}  // namespace dgm
