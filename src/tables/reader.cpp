#include "dgm/tables/reader.h"

#include <arrow/table.h>

#include <filesystem>

#include "core/checks.h"
#include "tables/arrow_table.h"
#include "tables/file.h"
#include "tables/record_batch.h"

namespace dgm {
namespace {

std::unique_ptr<ChunkReader> open_chunk_reader(Input& input, const ReadOptions& options, ChunkSize size) {
  if (input.peek(kNpyMagic.size()) == kNpyMagic) return open_array(input, read_npy_header(input), size);
  if (is_idx(input.peek(5))) return open_array(input, read_idx_header(input), size);
  if (is_parquet(input)) return open_parquet(input, size);
  if (is_feather(input)) return open_feather(input, size);
  check_format_is_supported(input);
  return open_text(input, options, size);
}

}  // namespace

TableReader::TableReader(const std::string& source, const ReadOptions& options, ChunkSize size)
    : file_(std::make_shared<Table::File>(Table::File{source, options})) {
  constexpr std::string_view kDemoPrefix = "demo:";
  check_positive("ChunkSize::rows", size.rows);
  if (source.starts_with(kDemoPrefix)) {
    demo_ = make_demo_table(source.substr(kDemoPrefix.size()));
    return;
  }
  if (std::error_code error; std::filesystem::is_directory(source, error)) {
    chunk_reader_ = open_parquet_directory(source, size);
  } else {
    input_ = std::make_unique<Input>(source);
    chunk_reader_ = open_chunk_reader(*input_, options, size);
  }
  file_->default_decimal = chunk_reader_->get_default_decimal();
}

TableReader::TableReader(std::shared_ptr<arrow::Table> columns, ChunkSize size)
    : file_(std::make_shared<Table::File>(
          Table::File{.source = "the table", .options = {}, .is_in_memory = true})) {
  if (!columns) fail<UsageError>("the Arrow table is null");
  chunk_reader_ = make_arrow_reader(
      file_->source, [pending = std::move(columns)]() mutable { return std::exchange(pending, nullptr); },
      size);
  file_->default_decimal = chunk_reader_->get_default_decimal();
}

TableReader::~TableReader() = default;

std::unique_ptr<Table> TableReader::read_chunk() {
  std::unique_ptr<Table> chunk = std::move(demo_);
  while (!chunk && chunk_reader_ && !chunk_reader_->is_done()) chunk = chunk_reader_->read_chunk();
  if (!chunk && rows_ == 0) fail("{} has no rows of data", input_ ? input_->name() : file_->source);
  if (!chunk) return chunk;
  file_->has_multiple_chunks = file_->has_multiple_chunks || (chunk_reader_ && !chunk_reader_->is_done());
  if (rows_ == 0) file_->number_formats.resize(chunk->names().size());
  chunk->file_ = file_;
  chunk->first_row_ = std::exchange(rows_, rows_ + chunk->rows());
  return chunk;
}

bool Table::is_whole_file() const { return !file_->has_multiple_chunks; }

bool Table::supports_rescan() const {
  return is_whole_file() ||
         !(file_->is_in_memory || file_->source == "-" || std::filesystem::is_other(file_->source));
}

bool Table::for_each_chunk(const std::function<bool(const Table&)>& visit) const {
  if (is_whole_file()) {
    visit(*this);
    return true;
  }
  if (!supports_rescan()) return false;
  TableReader reader(file_->source, file_->options);
  for (auto chunk = reader.read_chunk(); chunk && visit(*chunk);) chunk = reader.read_chunk();
  return true;
}

std::unique_ptr<Table> Table::add_missing_values(const std::vector<std::string>& missing_values) const {
  std::unique_ptr<Table> copy = clone();
  copy->file_ = std::make_shared<File>(*file_);
  copy->file_->options.missing_values.append_range(missing_values);
  copy->file_->missing_values = CustomMissingValues(copy->file_->options.missing_values);
  return copy;
}

std::unique_ptr<Table> make_table(std::shared_ptr<arrow::Table> columns) {
  return TableReader(std::move(columns), {Table::kAllRows, Table::kAllRows}).read_chunk();
}

std::unique_ptr<Table> make_table(const std::vector<std::string>& names, const torch::Tensor& values) {
  check_shape("values", values,
              {values.defined() && values.dim() > 0 ? values.size(0) : 0, std::ssize(names)});
  return make_table(concat_batches({make_record_batch(names, {values}, values.size(0))}));
}

std::unique_ptr<Table> read_table(const std::string& source, const ReadOptions& options) {
  return TableReader(source, options, {Table::kAllRows, Table::kAllRows}).read_chunk();
}

}  // namespace dgm
