#include "tables/parquet/parquet_reader.h"

#include <arrow/api.h>
#include <parquet/arrow/reader.h>

#include "tables/arrow_result.h"

namespace dgm {
namespace {

bool exceeds_nanosecond_range(const arrow::Array& microseconds) {
  if (microseconds.type_id() != arrow::Type::TIMESTAMP) {
    return std::ranges::any_of(microseconds.data()->child_data, [](const auto& child) {
      return exceeds_nanosecond_range(*arrow::MakeArray(child));
    });
  }
  constexpr int64_t kLimit = INT64_MAX / 1000;
  return std::ranges::any_of(
      static_cast<const arrow::TimestampArray&>(microseconds),
      [](std::optional<int64_t> value) { return value && (*value >= kLimit || *value <= -kLimit); });
}

}  // namespace

ParquetReader::ParquetReader(std::string name, std::shared_ptr<arrow::io::RandomAccessFile> file,
                             ChunkSize size, bool uses_microseconds)
    : name_(std::move(name)) {
  arrow::MemoryPool* pool = arrow::system_memory_pool();  // the default pool retains hundreds of freed MB
  parquet::ReaderProperties read_options(pool);
  read_options.enable_buffered_stream();  // avoids loading a whole row group, which may be the whole file
  read_options.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  check_status(builder.Open(std::move(file), read_options), name_);
  const auto metadata = builder.raw_reader()->metadata();
  check_column_count(name_, metadata->num_columns());
  remaining_rows_ = metadata->num_rows();

  parquet::ArrowReaderProperties convert_options;
  convert_options.set_pre_buffer(false);
  convert_options.set_batch_size(std::min(size.get_row_count(metadata->num_columns()), ChunkSize().rows));
  convert_options.set_arrow_extensions_enabled(true);
  convert_options.set_coerce_int96_timestamp_unit(uses_microseconds ? arrow::TimeUnit::MICRO
                                                                    : arrow::TimeUnit::NANO);
  check_status(builder.memory_pool(pool)->properties(convert_options)->Build(&file_), name_);
}

ParquetReader::~ParquetReader() = default;

bool ParquetReader::exceeds_int96_nanosecond_range(const std::string& name,
                                                   const std::shared_ptr<arrow::io::RandomAccessFile>& file) {
  const ParquetReader reader(name, file, {}, /*uses_microseconds=*/true);
  const auto metadata = reader.file_->parquet_reader()->metadata();
  std::vector<int> columns;
  for (int i = 0; i < metadata->num_columns(); ++i) {
    if (metadata->schema()->Column(i)->physical_type() == parquet::Type::INT96) columns.push_back(i);
  }
  if (columns.empty()) return false;
  const auto row_groups = std::ranges::to<std::vector>(std::views::iota(0, metadata->num_row_groups()));
  const auto batches = unwrap_result(reader.file_->GetRecordBatchReader(row_groups, columns), name);
  while (const auto batch = unwrap_result(batches->Next(), name)) {
    if (std::ranges::any_of(batch->columns(),
                            [](const auto& array) { return exceeds_nanosecond_range(*array); }))
      return true;
  }
  return false;
}

std::shared_ptr<arrow::Schema> ParquetReader::get_schema() const {
  std::shared_ptr<arrow::Schema> schema;
  check_status(file_->GetSchema(&schema), name_);
  return schema;
}

std::shared_ptr<arrow::Table> ParquetReader::read_batch() {
  if (!batches_) batches_ = unwrap_result(file_->GetRecordBatchReader(), name_);
  const auto batch = unwrap_result(batches_->Next(), name_);
  remaining_rows_ -= batch ? batch->num_rows() : 0;
  if (!batch && remaining_rows_ != 0)
    fail("cannot read {}: the footer's row count differs from the row groups' total by {}", name_,
         remaining_rows_);
  return batch ? unwrap_result(arrow::Table::FromRecordBatches({batch}), name_) : nullptr;
}

// The footer length or the first page header contains a NUL byte, which excludes text that starts with PAR1.
bool is_parquet(Input& input) { return input.peek(4) == "PAR1" && input.peek(1U << 20U).contains('\0'); }

std::unique_ptr<ChunkReader> open_parquet(Input& input, ChunkSize size) {
  const auto file = input.open_random_access().first;
  const auto reader = std::make_shared<ParquetReader>(
      input.name(), file, size, ParquetReader::exceeds_int96_nanosecond_range(input.name(), file));
  return make_arrow_reader(input.name(), [reader] { return reader->read_batch(); }, size);
}

}  // namespace dgm
