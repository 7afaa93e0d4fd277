#pragma once

// Inferred number formats.

#include <optional>
#include <string>
#include <string_view>

namespace dgm {

/// The decimal mark for columns whose cells are all ambiguous, such as 1,234 and 5,678.
struct DefaultDecimal {
  std::optional<char> mark = {};
  bool allows_point_groups = false;  ///< Whether --decimal or a cell like 1.234,5 makes '.' a separator.
  bool has_conflict = false;         ///< Whether other columns use both marks, which makes 1.234 ambiguous.
};

/// The format inferred from a column's parsed cells. Each example is the first such cell, for error messages.
struct NumberFormat {
  std::optional<char> decimal;
  std::string decimal_example;
  std::string_view unit;
  bool has_unit_prefix = false;
  std::string unit_example, unitless_example;
};

}  // namespace dgm
