#pragma once

#include "tables/csv/text_sample.h"
#include "tables/number_column.h"

namespace dgm {

/// The dialect, header and body position of a delimited text file.
struct Layout {
  Dialect dialect;
  bool allows_multiline_cells = false;  ///< Whether a quoted cell may span lines that look like rows.
  HashRows hash_rows = HashRows::kNone;
  DefaultDecimal default_decimal;
  std::vector<std::string> names;  ///< Empty without a header.
  std::vector<CellType> column_types;
  size_t body_offset = 0;
  int64_t body_line = 1;
  std::vector<std::string> warnings;

  size_t get_column_count() const { return column_types.size(); }
};

/// Infers the unset `options` from the first lines of `text`. Throws if they are ambiguous.
Layout find_layout(const std::string& source, std::string_view text, const ReadOptions& options);

std::string describe_ragged_row(const std::string& source, int64_t line, size_t cell_count,
                                size_t column_count);

}  // namespace dgm
