// The data rows of delimited text. Arrow splits them into cells, which are converted on demand.
#pragma once

#include <arrow/array/array_binary.h>
#include <arrow/chunked_array.h>

#include <algorithm>

#include "tables/csv/normalized_rows.h"

namespace dgm {

constexpr size_t kMaxRowBytes = size_t{1} << 24U;

/// The cells of the data rows, and the information that maps a row to its line number.
struct Body {
  std::vector<std::shared_ptr<arrow::ChunkedArray>> columns;
  std::vector<QuoteUsage> quote_usage;  // per column
  std::vector<bool> is_empty_row;       // per Arrow row
  std::vector<int64_t> blank_records;   // 0-based indices of the records that Arrow skipped
  std::vector<int64_t> comment_lines;
  int64_t first_line = 1;
  std::vector<std::string> warnings;
  int64_t empty_row_count = 0;  // empty rows between data rows, up to this chunk's last row

  /// Calls `visit(index, cell)` on each Arrow row of `column`, until it returns false.
  template <class Visit>
  void scan_column(size_t column, const Visit& visit) const {
    int64_t index = 0;
    for (const auto& chunk : columns[column]->chunks()) {
      const auto& cells = static_cast<const arrow::BinaryArray&>(*chunk);
      for (int64_t i = 0; i < cells.length(); ++i) {
        if (!visit(index++, cells.GetView(i))) return;
      }
    }
  }

  /// Calls `visit(row, cell)` on each non-empty row of `column`, until it returns false.
  template <class Visit>
  void scan_rows(size_t column, const Visit& visit) const {
    int64_t row = 0;
    scan_column(column, [&](int64_t index, std::string_view cell) {
      return is_empty_row[index] || visit(row++, cell);
    });
  }

  /// Returns the line number of the Arrow row `index`, in time linear in the number of preceding cells.
  int64_t find_line_number(int64_t index) const {
    int64_t record = index;
    for (const int64_t blank : blank_records) record += blank <= record ? 1 : 0;
    int64_t line = first_line + record;
    for (size_t column = 0; column < columns.size(); ++column) {
      scan_column(column, [&](int64_t row_index, std::string_view cell) {
        if (row_index < index) line += std::ranges::count(cell, '\n');
        return row_index < index;
      });
    }
    for (const int64_t comment : comment_lines) line += comment <= line ? 1 : 0;
    return line;
  }
};

/// Splits `rows`, which start at `layout.body_line`, into cells.
Body parse_body(const std::string& name, const NormalizedRows& rows, const Layout& layout);

std::unique_ptr<Table> make_text_table(const std::string& name, const Layout& layout, Body body);

}  // namespace dgm
