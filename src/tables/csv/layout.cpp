#include "tables/csv/layout.h"

#include <set>

#include "core/checks.h"
#include "core/text.h"
#include "tables/csv/header.h"
#include "tables/number_cells.h"
#include "tables/readers.h"

namespace dgm {
namespace {

/// Returns the decimal mark shared by all numeric columns of `sample` that have an unambiguous one.
DefaultDecimal find_default_decimal(const TextSample& sample, size_t body_index) {
  std::set<char> marks;
  bool has_point_groups = false;
  for (size_t i = 0; i < sample.column_count; ++i) {
    if (!sample.is_typed(i)) continue;
    bool has_mark = false;
    for (const Record& record : std::span(sample.records).subspan(body_index)) {
      if (!sample.is_row(record) || sample.classify(record.cells[i]) == CellType::kMissing) continue;
      const std::optional<char> mark = find_decimal_mark(record.cells[i]);
      has_point_groups |= mark == ',' && record.cells[i].contains('.');
      if (mark && !std::exchange(has_mark, true)) marks.insert(*mark);
    }
  }
  if (marks.size() == 1) return {.mark = *marks.begin(), .allows_point_groups = has_point_groups};
  return {.has_conflict = !marks.empty() && sample.dialect.delimiter != ','};
}

}  // namespace

std::string describe_ragged_row(const std::string& source, int64_t line, size_t cell_count,
                                size_t column_count) {
  return fmt::format("{}, line {}: the row has {}, but the table has {}", source, line,
                     format_count(static_cast<int64_t>(cell_count), "cell"),
                     format_count(static_cast<int64_t>(column_count), "column"));
}

Layout find_layout(const std::string& source, std::string_view text, const ReadOptions& options) {
  const TextSample sample = TextSample::make_best(text, options);
  if (sample.column_count == 0) fail("{} has no rows of data", source);
  check_column_count(source, static_cast<int64_t>(sample.column_count));
  Header header = find_header(source, sample, options);
  if (header.body_index >= sample.records.size()) fail("{} has no rows of data", source);
  return {.dialect = sample.dialect,
          .allows_multiline_cells = options.quoting.has_value(),
          .hash_rows = sample.hash_rows,
          .default_decimal = options.decimal
                                 ? DefaultDecimal{.mark = options.decimal, .allows_point_groups = true}
                                 : find_default_decimal(sample, header.body_index),
          .names = std::move(header.names),
          .column_types = sample.column_types,
          .body_offset = sample.records[header.body_index].offset,
          .body_line = sample.records[header.body_index].line,
          .warnings = std::move(header.warnings)};
}

}  // namespace dgm
