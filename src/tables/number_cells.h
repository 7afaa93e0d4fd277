#pragma once

// Parsing of numeric cells.

#include <optional>
#include <string_view>

namespace dgm {

struct FormattedNumber {
  double value;
  std::string_view unit = {};  ///< A currency sign, "%" or "". It has static storage.
  bool has_unit_prefix = false;
};

/// Parses `cell` with the mark `decimal`. Accepts forms such as 1,200.5, $5, (3.50), 12- and 37.7% (as 37.7).
std::optional<FormattedNumber> parse_formatted_number(std::string_view cell, char decimal);
/// Parses `cell` with its own decimal mark, or with '.' if that is ambiguous.
std::optional<FormattedNumber> parse_formatted_number(std::string_view cell);

/// Returns whether `cell` is a number with either decimal mark and optional digit groups.
bool is_number(std::string_view cell);
/// Returns whether `parse_formatted_number` accepts `cell` with either decimal mark.
bool is_formatted_number(std::string_view cell);

/// Returns the decimal mark of `cell`, if it parses with exactly one of '.' and ','.
std::optional<char> find_decimal_mark(std::string_view cell);

/// Returns whether `cell` is an optional sign followed by digits.
bool is_integer(std::string_view cell);

/// Returns whether `cell` is an integer that does not round-trip through float64: zero-padded or above 2^53.
bool is_code(std::string_view cell);

/// Returns whether `cell` is the shortest round-trip form of its float64 value, unlike 007 and 1.10.
bool is_canonical_number(std::string_view cell);

}  // namespace dgm
