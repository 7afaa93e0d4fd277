#include "tables/parquet/parquet_writer.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <parquet/arrow/schema.h>
#include <parquet/arrow/writer.h>

#include "core/checks.h"
#include "io/output_file.h"
#include "tables/arrow_result.h"
#include "tables/record_batch.h"

namespace dgm {
namespace {

void check_parquet_type(const std::shared_ptr<arrow::Field>& field) {
  std::shared_ptr<parquet::SchemaDescriptor> converted;
  const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(field->type().get());
  if ((dictionary != nullptr && arrow::is_nested(dictionary->value_type()->storage_id())) ||
      !parquet::arrow::ToParquetSchema(arrow::schema({field}).get(), *parquet::default_writer_properties(),
                                       &converted)
           .ok())
    fail("column '{}' has the type {}, which Parquet cannot store; write .csv", field->name(),
         field->type()->ToString());
}

}  // namespace

class ParquetWriter::Sink : public arrow::io::OutputStream {
 public:
  explicit Sink(OutputFile& file) : file_(&file) {}

  arrow::Status Write(const void* data, int64_t size) override {
    try {
      file_->write({static_cast<const char*>(data), static_cast<size_t>(size)});
    } catch (const Error& error) {
      return arrow::Status::IOError(error.what());
    }
    position_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  OutputFile* file_;
  int64_t position_ = 0;
};

ParquetWriter::ParquetWriter(OutputFile& file, std::vector<std::string> names)
    : names_(std::move(names)), sink_(std::make_shared<Sink>(file)) {}

ParquetWriter::~ParquetWriter() = default;

void ParquetWriter::write(const std::vector<Cells>& blocks, int64_t rows) {
  constexpr int64_t kCellsPerRowGroup = 1 << 22;
  const auto batch = make_record_batch(names_, blocks, rows);
  if (!writer_) {
    std::ranges::for_each(batch->schema()->fields(), check_parquet_type);
    const auto properties = parquet::WriterProperties::Builder()
                                .compression(arrow::Compression::SNAPPY)
                                ->max_row_group_length(kCellsPerRowGroup / std::ssize(names_))
                                ->enable_page_checksum()
                                ->build();
    writer_ = unwrap_result(
        parquet::arrow::FileWriter::Open(*batch->schema(), arrow::default_memory_pool(), sink_, properties,
                                         parquet::ArrowWriterProperties::Builder().store_schema()->build()));
  }
  check_status(writer_->WriteRecordBatch(*batch));
}

void ParquetWriter::close() {
  if (!writer_) write({torch::empty({0, std::ssize(names_)}, torch::kDouble)}, 0);
  check_status(writer_->Close());
}

}  // namespace dgm
