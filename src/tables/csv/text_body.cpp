#include "tables/csv/text_body.h"

#include <arrow/buffer.h>
#include <arrow/csv/reader.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>

#include "core/text.h"
#include "tables/arrow_result.h"

namespace dgm {

Body parse_body(const std::string& name, const NormalizedRows& rows, const Layout& layout) {
  const std::string_view text = rows.get_text();
  const size_t column_count = layout.get_column_count();
  Body body;
  body.first_line = layout.body_line;
  body.comment_lines = rows.comment_lines;
  body.quote_usage = rows.quote_usage;
  body.quote_usage.resize(column_count);
  if (text.empty()) return body;
  auto read_options = arrow::csv::ReadOptions::Defaults();
  read_options.use_threads = false;  // Arrow numbers invalid rows only when single-threaded
  read_options.block_size = kMaxRowBytes;
  auto convert_options = arrow::csv::ConvertOptions::Defaults();
  for (size_t i = 0; i < column_count; ++i)
    convert_options.column_types[read_options.column_names.emplace_back(std::to_string(i))] = arrow::binary();
  auto parse_options = arrow::csv::ParseOptions::Defaults();
  parse_options.delimiter = layout.dialect.delimiter;
  // Arrow parses faster without quoting. `quote_usage` is empty only if the text has no quotes.
  parse_options.quoting = layout.dialect.quoting && !rows.quote_usage.empty();
  parse_options.newlines_in_values = parse_options.quoting;
  parse_options.ignore_empty_lines = false;
  std::optional<std::pair<int64_t, size_t>> ragged_row;  // index and cell count of the first ragged row
  parse_options.invalid_row_handler = [&](const arrow::csv::InvalidRow& row) {
    const bool is_blank = row.text.find_first_not_of(std::string{
                              ' ', '\t', '\x1a', layout.dialect.delimiter}) == std::string_view::npos;
    if (!ragged_row && (is_blank || row.text.starts_with("```"))) {  // or the end of a Markdown code block
      body.blank_records.push_back(row.number - 1);
    } else if (!ragged_row) {
      ragged_row = {row.number - 1 - std::ssize(body.blank_records), row.actual_columns};
    }
    return arrow::csv::InvalidRowResult::Skip;
  };
  const auto input = std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(text));
  const auto reader =
      unwrap_result(arrow::csv::TableReader::Make(arrow::io::default_io_context(), input, read_options,
                                                  parse_options, convert_options),
                    name);
  const auto table = unwrap_result(reader->Read(), name);
  body.columns = table->columns();
  if (ragged_row) {
    fail(
        "{}{}",
        describe_ragged_row(name, body.find_line_number(ragged_row->first), ragged_row->second, column_count),
        ragged_row->second == 1 ? "; if the line is a note, remove it or start it with #" : "");
  }

  body.is_empty_row.assign(table->num_rows(), true);
  int64_t empty_count = table->num_rows();
  for (size_t column = 0; column < column_count && empty_count > 0; ++column) {
    body.scan_column(column, [&](int64_t index, std::string_view cell) {
      if (body.is_empty_row[index] && !trim(cell).empty()) {
        body.is_empty_row[index] = false;
        --empty_count;
      }
      return true;
    });
  }
  return body;
}

}  // namespace dgm
