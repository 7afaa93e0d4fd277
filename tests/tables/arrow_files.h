// Builds and reads files with Arrow directly, as a reference for dgm's readers and writers.
#pragma once

#include <arrow/api.h>
#include <arrow/io/file.h>
#include <arrow/json/from_string.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

namespace dgm::test {

using NamedArrays = std::vector<std::pair<std::string, std::shared_ptr<arrow::Array>>>;

inline std::shared_ptr<arrow::Array> parse_array(const std::shared_ptr<arrow::DataType>& type,
                                                 const std::string& json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

inline std::shared_ptr<arrow::Table> make_arrow_table(const NamedArrays& columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, array] : columns) {
    fields.push_back(arrow::field(name, array->type()));
    arrays.push_back(array);
  }
  return arrow::Table::Make(arrow::schema(fields), arrays);
}

inline void write_parquet(const std::string& path, const arrow::Table& table, int64_t group_rows = 1 << 20,
                          bool uses_int96 = false) {
  parquet::ArrowWriterProperties::Builder properties;
  uses_int96 ? properties.enable_deprecated_int96_timestamps() : properties.store_schema();
  PARQUET_THROW_NOT_OK(parquet::arrow::WriteTable(
      table, arrow::default_memory_pool(), arrow::io::FileOutputStream::Open(path).ValueOrDie(), group_rows,
      parquet::WriterProperties::Builder().enable_page_checksum()->disable_statistics()->build(),
      properties.build()));
}

inline std::shared_ptr<arrow::Table> read_parquet(const std::string& path) {
  const auto reader =
      parquet::arrow::OpenFile(arrow::io::ReadableFile::Open(path).ValueOrDie(), arrow::default_memory_pool())
          .ValueOrDie();
  return reader->ReadTable().ValueOrDie();
}

}  // namespace dgm::test
