#include "tables/arrow_table.h"

#include <arrow/api.h>

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "tables/arrow_result.h"
#include "tables/arrow_text.h"

namespace dgm {
namespace {

/// Returns the index column names in the pandas metadata of `schema`.
std::vector<std::string> find_pandas_index(const arrow::Schema& schema) {
  std::vector<std::string> names;
  if (!schema.metadata() || !schema.metadata()->Contains("pandas")) return names;
  const auto metadata = nlohmann::json::parse(unwrap_result(schema.metadata()->Get("pandas")), nullptr,
                                              /*allow_exceptions=*/false);
  if (!metadata.contains("index_columns")) return names;
  for (const nlohmann::json& entry : metadata["index_columns"]) {
    if (entry.is_string()) names.push_back(entry);
  }
  return names;
}

class ArrowTable : public Table {
 public:
  ArrowTable(const std::string& name, std::shared_ptr<arrow::Table> table,
             std::vector<std::string> index_names)
      : Table(name, table->ColumnNames(), table->num_columns(), table->num_rows()),
        table_(std::move(table)),
        index_names_(std::move(index_names)) {}

  bool is_index(int column) const override {
    return Table::is_index(column) || std::ranges::contains(index_names_, names()[column]);
  }

  DeclaredType get_declared_type(int column) const override {
    using Kind = DeclaredType::Kind;
    const ArrowType type = get_value_type(table_->field(column)->type());
    const arrow::Type::type id = type->id();
    const Kind kind = id == arrow::Type::EXTENSION || arrow::is_nested(id) || arrow::is_interval(id)
                          ? Kind::kOpaque
                      : arrow::is_temporal(id) || id == arrow::Type::DURATION ? Kind::kTime
                      : is_numeric_like(*type) && id != arrow::Type::BOOL     ? Kind::kNumber
                                                                              : Kind::kString;
    return {kind, id == arrow::Type::EXTENSION ? "UUID" : type->name(), get_duration_clock(*type),
            arrow::is_decimal(id) || id == arrow::Type::INT64 || id == arrow::Type::UINT64};
  }

  void scan_cells(int column, int64_t max_rows, const CellVisitor& visit) const override {
    constexpr int64_t kBlockRows = 4096;  // limits formatting when `visit` stops early
    const int64_t row_count = std::min(max_rows, rows());
    for (int64_t first = 0; first < row_count; first += kBlockRows) {
      const auto block = table_->column(column)->Slice(first, std::min(kBlockRows, row_count - first));
      for (const ArrowArray& chunk : block->chunks()) {
        for (const auto text = format_array(chunk); const auto cell : *text) {
          if (!visit(trim(cell.value_or("")))) return;
        }
      }
    }
  }

  SourceColumn get_source_column(int column) const override {
    const arrow::ArrayVector& chunks = table_->column(column)->chunks();
    return {chunks.size() == 1 ? chunks.front() : unwrap_result(arrow::Concatenate(chunks), source()),
            table_->schema(), column};
  }

 private:
  std::unique_ptr<Table> clone() const override { return std::make_unique<ArrowTable>(*this); }

  torch::Tensor read_unmasked_numbers(const std::vector<int>& columns) const override {
    const torch::Tensor transposed = torch::empty({std::ssize(columns), rows()}, torch::kDouble);
    auto* output = transposed.data_ptr<double>();
    for (const int column : columns) {
      if (!is_numeric_like(*get_value_type(table_->field(column)->type()))) {
        parse_numbers(column, std::exchange(output, output + rows()));
        continue;
      }
      for (const ArrowArray& chunk : table_->column(column)->chunks())
        read_doubles(decode_array(chunk), std::exchange(output, output + chunk->length()));
    }
    return transposed.t().contiguous();
  }

  std::shared_ptr<arrow::Table> table_;
  std::vector<std::string> index_names_;
};

class ArrowChunkReader : public ChunkReader {
 public:
  ArrowChunkReader(std::string name, BatchSource read_batch, ChunkSize size)
      : name_(std::move(name)), read_batch_(std::move(read_batch)) {
    fetch_batch();
    if (!pending_) return;
    chunk_rows_ = size.get_row_count(pending_->num_columns());
    index_names_ = find_pandas_index(*pending_->schema());
  }

  bool is_done() const override { return !pending_; }

  std::unique_ptr<Table> read_chunk() override {
    std::vector<std::shared_ptr<arrow::Table>> parts;
    for (int64_t remaining_rows = chunk_rows_; remaining_rows > 0 && pending_;
         remaining_rows -= parts.back()->num_rows()) {
      const int64_t count = std::min(remaining_rows, pending_->num_rows());
      parts.push_back(pending_->Slice(0, count));
      pending_ = pending_->Slice(count);
      fetch_batch();
    }
    return std::make_unique<ArrowTable>(name_, unwrap_result(arrow::ConcatenateTables(parts), name_),
                                        index_names_);
  }

 private:
  /// Reads until `pending_` has rows, or is null at the end.
  void fetch_batch() {
    while (!pending_ || pending_->num_rows() == 0) {
      pending_ = read_batch_();
      if (!pending_) return;
      check_status(pending_->ValidateFull(), name_);
    }
  }

  std::string name_;
  BatchSource read_batch_;
  std::shared_ptr<arrow::Table> pending_;
  std::vector<std::string> index_names_;
  int64_t chunk_rows_ = 0;
};

}  // namespace

std::unique_ptr<ChunkReader> make_arrow_reader(std::string name, BatchSource read_batch, ChunkSize size) {
  return std::make_unique<ArrowChunkReader>(std::move(name), std::move(read_batch), size);
}

}  // namespace dgm
