#include "tables/record_batch.h"

#include <arrow/api.h>

#include "tables/arrow_result.h"
#include "tables/arrow_values.h"
#include "tables/csv/cells.h"

namespace dgm {
namespace {

/// Removes formula escaping from `cells`, which only CSV output requires.
ArrowArray unescape_formulas(const arrow::StringArray& cells) {
  arrow::StringBuilder builder;
  for (const auto cell : cells)
    check_status(cell ? builder.Append(unescape_formula(*cell)) : builder.AppendNull());
  return unwrap_result(builder.Finish());
}

}  // namespace

std::shared_ptr<arrow::RecordBatch> make_record_batch(const std::vector<std::string>& names,
                                                      const std::vector<Cells>& blocks, int64_t rows) {
  arrow::ArrayVector columns;
  arrow::FieldVector fields;
  std::shared_ptr<arrow::Schema> source_schema;
  const auto add_column = [&](const ArrowArray& column,
                              const std::shared_ptr<arrow::Field>& source_field = nullptr) {
    const size_t index = columns.size();
    const std::string name = names[index].empty() ? fmt::format("__index_level_{}__", index) : names[index];
    fields.push_back(source_field ? source_field->WithName(name) : arrow::field(name, column->type()));
    columns.push_back(column);
  };
  for (const Cells& block : blocks) {
    if (const auto* numbers = std::get_if<torch::Tensor>(&block)) {
      for (const torch::Tensor& column : numbers->unbind(1))
        add_column(make_value_array(column, Clock::kNone, arrow::float64()));
    } else if (const auto* times = std::get_if<Times>(&block)) {
      add_column(make_value_array(times->values, times->clock, get_output_type(times->clock)));
    } else if (const auto* source = std::get_if<SourceColumn>(&block); source == nullptr) {
      add_column(make_string_array(std::get<std::vector<std::string>>(block)));
    } else if (source->schema) {
      add_column(source->values, source->schema->field(source->index));
      source_schema = source->schema;
    } else {
      add_column(unescape_formulas(static_cast<const arrow::StringArray&>(*source->values)));
    }
  }
  // The metadata, such as pandas's index and dtypes, describes the whole table.
  const bool keeps_metadata = source_schema && source_schema->field_names() == names;
  return arrow::RecordBatch::Make(arrow::schema(fields, keeps_metadata ? source_schema->metadata() : nullptr),
                                  rows, columns);
}

std::shared_ptr<arrow::Table> concat_batches(
    const std::vector<std::shared_ptr<arrow::RecordBatch>>& batches) {
  if (batches.empty()) fail("an in-memory table must have at least one row");
  return unwrap_result(arrow::Table::FromRecordBatches(batches));
}

}  // namespace dgm
