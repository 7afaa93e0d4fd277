#include "dgm/tables/column_copier.h"

#include <arrow/api.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>

#include "core/tensors.h"
#include "core/text.h"
#include "io/output_file.h"
#include "tables/arrow_result.h"
#include "tables/arrow_text.h"
#include "tables/arrow_values.h"
#include "tables/missing_values.h"
#include "tables/number_cells.h"
#include "tables/times.h"

namespace dgm {
namespace {

/// Returns whether the output type for `clock` represents the time in `cell` exactly.
bool is_exact_time(std::string_view cell, Clock clock) {
  constexpr size_t kMicrosecondDigits = 6;
  if (clock == Clock::kDate && cell.size() <= 10) return true;  // too short for a date and a time
  const std::optional<Time> time = parse_time_any_order(cell);
  if (!time) return true;  // missing, or reported as an error when the column is parsed
  if (clock == Clock::kDate || clock == Clock::kMonth)
    return convert_to_seconds(time->convert_to_clock(clock).value_or(0), clock) == time->seconds;
  std::string_view fraction = cell.substr(std::min(cell.rfind('.'), cell.size() - 1) + 1);
  fraction = fraction.substr(0, fraction.find_first_not_of("0123456789"));
  return fraction.find_last_not_of('0') + 1 <= kMicrosecondDigits;
}

/// Returns whether `cell` converts to a number or time without loss. `model_column` may be null.
bool converts_losslessly(std::string_view cell, const Column* model_column) {
  if (model_column == nullptr)
    return cell.empty() || cell == "NA" || cell == "NaN" || cell == "nan" || is_canonical_number(cell);
  return is_calendar(model_column->clock) ? is_exact_time(cell, model_column->clock) : !is_code(cell);
}

/// Throws if a cell in `column` of `chunk` does not convert losslessly to the type of `model_column`.
void check_lossless(const Table& chunk, int column, const Column& model_column) {
  int64_t row = 0;
  chunk.scan_cells(column, Table::kAllRows, [&](std::string_view cell) {
    if (!converts_losslessly(cell, &model_column))
      fail(
          "{}: '{:.60}' does not convert losslessly to the column type inferred from earlier rows; read from "
          "a file instead of a pipe, or write .csv",
          chunk.format_location(row, column), cell);
    ++row;
    return true;
  });
}

std::set<int> find_convertible_columns(const Table& first_chunk, const ColumnCopier::ColumnMap& columns) {
  std::set<int> candidates;
  for (const auto& [column, model_column] : columns) {
    if (model_column == nullptr || model_column->labels.empty()) candidates.insert(column);
  }
  std::set<int> nonempty;
  const auto check_chunk = [&](const Table& chunk) {
    std::erase_if(candidates, [&](int column) {
      bool is_lossless = true;
      bool has_value = false;
      chunk.scan_cells(column, Table::kAllRows,
                       [&, model_column = columns.at(column)](std::string_view cell) {
                         has_value = has_value || !is_missing(cell);
                         return is_lossless = converts_losslessly(cell, model_column);
                       });
      if (has_value) nonempty.insert(column);
      return !is_lossless;
    });
    return !candidates.empty();
  };
  const bool has_read_all = candidates.empty() || first_chunk.for_each_chunk(check_chunk);
  if (!has_read_all) check_chunk(first_chunk);
  std::erase_if(candidates, [&](int column) {
    return columns.at(column) == nullptr && !(has_read_all && nonempty.contains(column));
  });
  return candidates;
}

torch::Tensor parse_canonical_numbers(const Table& chunk, int column) {
  std::vector<double> values;
  chunk.scan_cells(column, Table::kAllRows, [&](std::string_view cell) {
    values.push_back(parse_number<double>(cell).value_or(std::nan("")));
    return true;
  });
  return to_tensor(values).unsqueeze(1);
}

/// Formats `values` in the format of the existing cells of `column`.
std::vector<std::string> format_fills(const Table& chunk, int column, const Column& model_column,
                                      const torch::Tensor& values) {
  Column output_column = model_column;
  if (is_calendar(output_column.clock)) {
    const TimeFormat format = chunk.infer_time_format(column, /*is_declared=*/true);
    if (format.clock != Clock::kNone) output_column.is_compact = format.is_compact;
  }
  const bool is_number = output_column.labels.empty() && !is_calendar(output_column.clock);
  std::vector<std::string> cells;
  for (const double value : to_vector(values))
    cells.push_back(is_number ? chunk.format_number(column, value) : output_column.format_value(value));
  return cells;
}

/// Gives each of `labels` the spelling of the cell or category of `source` that has it between spaces, unless
/// another has it exactly.
void restore_padding(ArrowArray source, std::vector<std::string>& labels) {
  if (source->type_id() == arrow::Type::DICTIONARY)
    source = static_cast<const arrow::DictionaryArray&>(*source).dictionary();
  const auto text = format_array(source);
  std::unordered_map<std::string_view, std::string_view> spellings;
  for (const auto cell : *text) {
    if (!cell) continue;
    std::string_view& spelling = spellings.try_emplace(trim(*cell), *cell).first->second;
    if (*cell == trim(*cell)) spelling = *cell;
  }
  for (std::string& label : labels) {
    if (const auto found = spellings.find(label); found != spellings.end()) label = found->second;
  }
}

/// Converts `values` to `type`, which may be a dictionary or an extension.
ArrowArray make_fill_array(const Table& chunk, int column, const Column& model_column,
                           const torch::Tensor& values, const ArrowType& type) {
  if (type->id() == arrow::Type::EXTENSION && get_value_type(type) != type) {
    const ArrowType& storage = static_cast<const arrow::ExtensionType&>(*type).storage_type();
    return arrow::ExtensionType::WrapArray(type,
                                           make_fill_array(chunk, column, model_column, values, storage));
  }
  if (type->id() == arrow::Type::DICTIONARY) {
    const ArrowArray decoded = make_fill_array(chunk, column, model_column, values, get_value_type(type));
    const auto encoded = std::static_pointer_cast<arrow::DictionaryArray>(
        unwrap_result(arrow::compute::DictionaryEncode(decoded)).make_array());
    const ArrowType& index_type = static_cast<const arrow::DictionaryType&>(*type).index_type();
    return unwrap_result(arrow::DictionaryArray::FromArrays(
        type, unwrap_result(arrow::compute::Cast(*encoded->indices(), index_type)), encoded->dictionary()));
  }
  if (model_column.labels.empty() &&
      (is_calendar(model_column.clock) ? arrow::is_temporal(type->id()) : is_numeric_like(*type)))
    return make_value_array(values, model_column.clock, type);
  std::vector<std::string> cells = format_fills(chunk, column, model_column, values);
  if (!model_column.labels.empty() && chunk.get_declared_type(column).kind == DeclaredType::Kind::kString)
    restore_padding(chunk.get_source_column(column).values, cells);
  const auto cast = arrow::compute::Cast(*make_string_array(cells), type);
  if (!cast.ok())
    fail("{}: cannot fill column '{}' of type {}: {}", chunk.source(), chunk.names()[column],
         type->ToString(), cast.status().message());
  return *cast;
}

/// Returns `source`, which has the type of `column`, with each of `fills` [rows] that is not NaN in place of
/// its cell.
Cells fill_cells(const Table& chunk, SourceColumn source, int column, const Column& model_column,
                 const torch::Tensor& fills) {
  if (source.values->type_id() == arrow::Type::NA) {  // an all-null column has no type to preserve
    std::vector<Cells> blocks;
    append_cells({model_column}, fills.unsqueeze(1), blocks);
    return blocks.front();
  }
  const torch::Tensor filled_rows = (~fills.isnan()).nonzero().squeeze(1);
  if (filled_rows.numel() == 0) return source;
  const ArrowArray filled =
      make_fill_array(chunk, column, model_column, fills.index_select(0, filled_rows), source.values->type());
  const torch::Tensor indices =
      torch::arange(fills.size(0))
          .index_copy_(0, filled_rows, fills.size(0) + torch::arange(filled_rows.numel()));
  source.values = take_elements(unwrap_result(arrow::Concatenate({source.values, filled})), indices);
  return source;
}

}  // namespace

ColumnCopier::ColumnCopier(const std::optional<std::string>& output_path, const Table& first_chunk,
                           ColumnMap columns)
    : columns_(std::move(columns)) {
  if (first_chunk.get_declared_type(0).kind != DeclaredType::Kind::kNone) return;
  const std::string extension = get_extension(output_path.value_or(""));
  if (!output_path || extension == ".parquet") {
    converted_ = find_convertible_columns(first_chunk, columns_);
    checks_each_chunk_ = !first_chunk.supports_rescan();
  }
  for (const auto& [column, model_column] : columns_) {
    if (extension == ".npy" && model_column != nullptr && model_column->labels.empty())
      converted_.insert(column);
  }
}

Cells ColumnCopier::copy(const Table& chunk, int column, const torch::Tensor& fills) const {
  const Column* model_column = columns_.at(column);
  if (converted_.contains(column)) {
    std::vector<Cells> blocks;
    if (model_column == nullptr) return parse_canonical_numbers(chunk, column);
    if (checks_each_chunk_) check_lossless(chunk, column, *model_column);
    torch::Tensor values = model_column->clock != Clock::kNone ? chunk.read_times(column, model_column->clock)
                                                               : chunk.read_numbers({column}).squeeze(1);
    append_cells({*model_column},
                 (fills.defined() ? at::where(fills.isnan(), values, fills) : values).unsqueeze(1), blocks);
    return blocks.front();
  }

  const SourceColumn source = chunk.get_source_column(column);
  return fills.defined() ? fill_cells(chunk, source, column, *model_column, fills) : source;
}

Cells make_cells_like(const Table& example, int column, const Column& model_column,
                      const torch::Tensor& values) {
  SourceColumn source = example.get_source_column(column);
  source.values = take_elements(source.values, torch::zeros({values.size(0)}, torch::kLong));
  return fill_cells(example, source, column, model_column, values);
}

Cells take_rows(const Cells& cells, const torch::Tensor& indices) {
  if (const auto* numbers = std::get_if<torch::Tensor>(&cells)) return numbers->index_select(0, indices);
  if (const auto* times = std::get_if<Times>(&cells))
    return Times{times->values.index_select(0, indices), times->clock, times->is_compact};
  if (const auto* source = std::get_if<SourceColumn>(&cells))
    return SourceColumn{take_elements(source->values, indices), source->schema, source->index};
  std::vector<std::string> texts;
  for (const int64_t index : to_indices(indices))
    texts.push_back(std::get<std::vector<std::string>>(cells)[index]);
  return texts;
}

}  // namespace dgm
