#include "tables/csv/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/text.h"
#include "tables/readers.h"

namespace dgm {

int64_t Record::count_nonempty_cells() const {
  return std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
}

size_t Record::get_trimmed_width() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

bool has_comment_prefix(std::string_view line) {
  constexpr std::array<std::string_view, 7> kErrorValues = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                                            "#NAME?", "#NUM!",   "#NULL!"};
  line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
  return line.starts_with('#') &&
         std::ranges::none_of(kErrorValues, [&](std::string_view value) { return line.starts_with(value); });
}

Record split_record(std::string_view text, size_t& offset, const Dialect& dialect) {
  Record record{.cells = {}, .offset = offset, .is_comment = has_comment_prefix(text.substr(offset))};
  // A quote in a comment does not continue it on the next line.
  const std::string_view scope = record.is_comment ? text.substr(0, find_line_end(text, offset)) : text;
  for (size_t next = offset; next != std::string_view::npos;) {
    const Field field = scan_field(scope, next, dialect);
    // Bound the memory used by a record that far exceeds kMaxColumns.
    if (std::ssize(record.cells) < 10 * kMaxColumns) record.cells.push_back(field.get_content(scope));
    next = find_next_field(scope, field, dialect);
    offset = field.end;
  }
  offset = find_next_line(text, offset);
  return record;
}

std::vector<Record> read_first_records(std::string_view text, const Dialect& dialect, int64_t first_line,
                                       size_t count) {
  constexpr size_t kMaxSampleBytes = size_t{1} << 20U;
  constexpr size_t kMinSampleRecords = 5;
  size_t offset = 0;
  int64_t line = 1;
  for (; offset < text.size() && line < first_line; ++line) offset = find_next_line(text, offset);
  std::vector<Record> records;
  size_t record_count = 0;
  for (bool follows_blank = false; offset < text.size() && record_count < count;) {
    Record record = split_record(text, offset, dialect);
    record.line =
        std::exchange(line, line + count_line_ends(text.substr(record.offset, offset - record.offset)));
    record.follows_blank = std::exchange(follows_blank, record.count_nonempty_cells() == 0);
    if (follows_blank) continue;
    if (record_count >= kMinSampleRecords && record.offset > kMaxSampleBytes) break;
    if (record_count > 0 || !record.is_comment) ++record_count;
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace dgm
