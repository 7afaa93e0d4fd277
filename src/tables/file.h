#pragma once

#include <map>

#include "dgm/tables/table.h"
#include "tables/missing_values.h"
#include "tables/number_column.h"

namespace dgm {

/// State shared by the chunks of one file.
struct Table::File {
  std::string source;
  ReadOptions options;
  CustomMissingValues missing_values{options.missing_values};
  bool is_in_memory = false;
  bool has_multiple_chunks = false;
  DefaultDecimal default_decimal = {};
  std::vector<NumberFormat> number_formats = {};  ///< Indexed by column.
  std::map<int, bool> day_first = {};             ///< The inferred date order, by column index.

  /// Returns whether `cell`, in a numeric or time column, is a missing value.
  bool is_missing_value(std::string_view cell) const {
    return is_missing(cell) || missing_values.contains(cell);
  }
};

}  // namespace dgm
