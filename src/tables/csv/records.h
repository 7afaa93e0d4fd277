#pragma once

// Splits the first lines of a text into cells, for layout inference. Arrow parses the body.

#include <vector>

#include "tables/csv/fields.h"

namespace dgm {

struct Record {
  std::vector<std::string> cells;  ///< Trimmed, and without their quotes.
  size_t offset = 0;
  int64_t line = 0;
  bool follows_blank = false;  ///< Whether the previous row is empty.
  bool is_comment = false;

  int64_t count_nonempty_cells() const;

  /// Returns the number of cells, excluding trailing empty cells.
  size_t get_trimmed_width() const;
};

/// Returns whether `line` starts with #, excluding spreadsheet error values such as #N/A.
bool has_comment_prefix(std::string_view line);

/// Splits the record at `offset` in `text`, and advances `offset` to the next record.
Record split_record(std::string_view text, size_t& offset, const Dialect& dialect);

/// Returns up to `count` non-empty records of `text`, starting at line `first_line`.
std::vector<Record> read_first_records(std::string_view text, const Dialect& dialect, int64_t first_line,
                                       size_t count);

}  // namespace dgm
