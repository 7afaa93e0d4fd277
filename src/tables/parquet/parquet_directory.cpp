// A directory of Parquet parts, as Spark, Dask and pyarrow write it.

#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/io/file.h>
#include <arrow/util/uri.h>

#include <cstring>
#include <filesystem>

#include "core/text.h"
#include "tables/arrow_result.h"
#include "tables/parquet/parquet_reader.h"

namespace dgm {
namespace {

namespace fs = std::filesystem;

struct Part {
  std::string path;
  /// Parsed from KEY=VALUE directory names. An empty value is null.
  std::vector<std::pair<std::string, std::string>> partition_values;
};

Part parse_part_path(const fs::path& directory, const fs::path& path) {
  Part part{path, {}};
  for (const fs::path& component : path.lexically_relative(directory).parent_path()) {
    const std::string name = component;
    if (const size_t equals = name.find('='); equals != std::string::npos) {
      const std::string value = arrow::util::UriUnescape(name.substr(equals + 1));
      part.partition_values.emplace_back(arrow::util::UriUnescape(name.substr(0, equals)),
                                         value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
    }
  }
  return part;
}

/// Lists `directory` in natural order (part-2 before part-10), excluding marker files such as _SUCCESS.
std::vector<Part> list_parts(const fs::path& directory) {
  if (fs::exists(directory / "_delta_log"))
    fail("{} is a Delta Lake table, whose files include deleted rows; save it as plain Parquet",
         directory.string());
  std::vector<Part> parts;
  for (auto entry = fs::recursive_directory_iterator(directory); entry != fs::end(entry); ++entry) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.') || (name.starts_with('_') && !name.contains('='))) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() || entry->is_symlink()) {
      if (!entry->is_regular_file()) fail("{} is not a regular file", entry->path().string());
      if (Input input(entry->path()); !is_parquet(input))
        fail("{} is a directory, which must contain only Parquet files, but {} is not one",
             directory.string(), entry->path().string());
      parts.push_back(parse_part_path(directory, entry->path()));
    }
  }
  if (parts.empty()) fail("{} is a directory without Parquet files", directory.string());
  std::ranges::sort(
      parts, [](const Part& a, const Part& b) { return ::strverscmp(a.path.c_str(), b.path.c_str()) < 0; });
  return parts;
}

std::shared_ptr<arrow::io::RandomAccessFile> open_part(const Part& part) {
  return unwrap_result(arrow::io::ReadableFile::Open(part.path), part.path);
}

class ParquetDirectory {
 public:
  ParquetDirectory(const std::string& directory, ChunkSize size)
      : parts_(list_parts(directory)),
        size_(size),
        uses_microseconds_(std::ranges::any_of(parts_, [](const Part& part) {
          return ParquetReader::exceeds_int96_nanosecond_range(part.path, open_part(part));
        })) {
    for (const Part& part : parts_) {
      for (const auto& [key, value] : part.partition_values) {
        const auto integer = parse_number<int64_t>(value);
        if (!value.empty() && (!integer || std::to_string(*integer) != value)) string_keys_.insert(key);
      }
    }
    for (const Part& part : parts_) merge_schema(part);
  }

  std::shared_ptr<arrow::Table> read_batch() {
    for (; part_index_ < parts_.size(); ++part_index_, reader_.reset()) {
      const Part& part = parts_[part_index_];
      if (!reader_) reader_.emplace(part.path, open_part(part), size_, uses_microseconds_);
      if (const auto batch = reader_->read_batch())
        return unwrap_result(arrow::PromoteTableToSchema(add_partition_columns(batch, part), schema_,
                                                         arrow::compute::CastOptions::Safe()),
                             part.path);
    }
    return nullptr;
  }

 private:
  std::shared_ptr<arrow::Table> add_partition_columns(std::shared_ptr<arrow::Table> table,
                                                      const Part& part) const {
    for (const auto& [key, value] : part.partition_values) {
      if (table->schema()->GetFieldIndex(key) >= 0) continue;
      const auto type = string_keys_.contains(key) ? arrow::utf8() : arrow::int64();
      const auto scalar = value.empty() ? arrow::MakeNullScalar(type)
                                        : unwrap_result(arrow::Scalar::Parse(type, value), part.path);
      const auto column = std::make_shared<arrow::ChunkedArray>(
          unwrap_result(arrow::MakeArrayFromScalar(*scalar, table->num_rows())));
      table =
          unwrap_result(table->AddColumn(table->num_columns(), arrow::field(key, type), column), part.path);
    }
    return table;
  }

  /// Merges the schema of `part` into `schema_`. Column types may differ if one can be promoted to the other.
  void merge_schema(const Part& part) {
    const ParquetReader reader(part.path, open_part(part), size_, uses_microseconds_);
    const auto part_schema =
        add_partition_columns(unwrap_result(arrow::Table::MakeEmpty(reader.get_schema()), part.path), part)
            ->schema();
    if (!schema_) schema_ = part_schema;
    const int column_count = schema_->num_fields();
    schema_ = unwrap_result(
        arrow::UnifySchemas({schema_, part_schema}, arrow::Field::MergeOptions::Permissive()), part.path);
    if (schema_->num_fields() != column_count || part_schema->num_fields() != column_count)
      fail("{} does not have the same columns as {}", part.path, parts_.front().path);
  }

  std::vector<Part> parts_;
  ChunkSize size_;
  bool uses_microseconds_;
  std::set<std::string> string_keys_;  // partition keys with a non-integer value
  std::shared_ptr<arrow::Schema> schema_;
  size_t part_index_ = 0;
  std::optional<ParquetReader> reader_;
};

}  // namespace

std::unique_ptr<ChunkReader> open_parquet_directory(const std::string& directory, ChunkSize size) {
  const auto reader = std::make_shared<ParquetDirectory>(directory, size);
  return make_arrow_reader(directory, [reader] { return reader->read_batch(); }, size);
}

}  // namespace dgm
