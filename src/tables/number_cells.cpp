#include "tables/number_cells.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"
#include "tables/missing_values.h"

namespace dgm {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Returns the length of the digit group separator at the start of `text`, or 0.
size_t match_group_separator(std::string_view text, char decimal) {
  const std::array<std::string_view, 6> separators = {
      decimal == '.' ? "," : ".", " ", "'", "\u00A0", "\u202F", "\u2019"};
  for (const std::string_view separator : separators) {
    if (text.starts_with(separator)) return separator.size();
  }
  return 0;
}

/// Parses `cell`, which may have digit groups, a Unicode minus sign and the decimal mark `decimal`.
std::optional<double> parse_localized_number(std::string_view cell, char decimal) {
  constexpr std::string_view kMinusSign = "\u2212";
  std::string normalized;
  if (cell.starts_with(kMinusSign) || cell.starts_with('-')) {
    normalized = "-";
    cell.remove_prefix(cell.starts_with('-') ? 1 : kMinusSign.size());
  }
  const auto consume_digits = [&] {
    const auto count = static_cast<size_t>(std::ranges::find_if_not(cell, is_digit) - cell.begin());
    normalized += cell.substr(0, count);
    cell.remove_prefix(count);
    return count;
  };
  const bool has_leading_zero = cell.starts_with('0');
  const size_t leading_digit_count = consume_digits();
  while (const size_t separator = match_group_separator(cell, decimal)) {
    cell.remove_prefix(separator);
    if (leading_digit_count == 0 || leading_digit_count > 3 || has_leading_zero || consume_digits() != 3)
      return std::nullopt;
  }
  if (cell.starts_with(decimal)) {
    normalized += '.';
    cell.remove_prefix(1);
    consume_digits();
  }
  if (cell.starts_with("D+") || cell.starts_with("D-")) {  // Fortran's exponent
    normalized += 'e';
    cell.remove_prefix(1);
  }
  return parse_number<double>(normalized.append(cell));
}

std::optional<double> parse_unformatted_number(std::string_view cell, char decimal) {
  cell = trim(cell);
  if (decimal == '.') {
    if (const auto value = parse_number<double>(cell)) return value;
  }
  return parse_localized_number(cell, decimal);
}

std::string_view trim_no_break_spaces(std::string_view text) {
  for (const std::string_view space : {"\u00A0", "\u202F"}) {
    if (text.starts_with(space)) text.remove_prefix(space.size());
    if (text.ends_with(space)) text.remove_suffix(space.size());
  }
  return trim(text);
}

}  // namespace

std::optional<FormattedNumber> parse_formatted_number(std::string_view cell, char decimal) {
  constexpr std::array<std::string_view, 8> kUnits = {"%",      "$",      "\u20AC", "\u00A3",
                                                      "\u00A5", "\u20B9", "\u20A9", "\u20BD"};
  cell = trim_no_break_spaces(trim(cell));
  const bool is_parenthesized = cell.starts_with('(') && cell.ends_with(')');
  const bool is_negative = is_parenthesized || cell.starts_with('-') || cell.ends_with('-');
  if (is_negative)
    cell = cell.substr(is_parenthesized || cell.starts_with('-') ? 1 : 0,
                       cell.size() - (is_parenthesized ? 2 : 1));
  FormattedNumber number{};
  for (const std::string_view unit : kUnits) {
    if (!cell.starts_with(unit) && !cell.ends_with(unit)) continue;
    number = {.value = 0, .unit = unit, .has_unit_prefix = cell.starts_with(unit)};
    cell = trim_no_break_spaces(
        cell.substr(number.has_unit_prefix ? unit.size() : 0, cell.size() - unit.size()));
    break;
  }
  const std::optional<double> magnitude = parse_unformatted_number(cell, decimal);
  if (!magnitude || (is_negative && std::signbit(*magnitude))) return std::nullopt;
  number.value = is_negative ? -*magnitude : *magnitude;
  return number;
}

std::optional<FormattedNumber> parse_formatted_number(std::string_view cell) {
  return parse_formatted_number(cell, find_decimal_mark(cell).value_or('.'));
}

bool is_number(std::string_view cell) {
  return !is_missing(cell) && (parse_unformatted_number(cell, '.') || parse_unformatted_number(cell, ','));
}

bool is_formatted_number(std::string_view cell) {
  // Short cells such as (1) and 1- are more likely labels than negative numbers.
  const bool is_short_code = cell.size() <= 4 && (cell.ends_with(')') || cell.ends_with('-'));
  return !is_short_code && !is_missing(cell) &&
         (parse_formatted_number(cell, '.') || parse_formatted_number(cell, ','));
}

std::optional<char> find_decimal_mark(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos) return std::nullopt;
  const bool parses_with_point = parse_formatted_number(cell, '.').has_value();
  if (parses_with_point == parse_formatted_number(cell, ',').has_value()) return std::nullopt;
  return parses_with_point ? '.' : ',';
}

bool is_integer(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return !cell.empty() && std::ranges::all_of(cell, is_digit);
}

bool is_canonical_number(std::string_view cell) {
  if (cell.ends_with(".0")) cell.remove_suffix(2);
  const std::optional<double> number = parse_number<double>(cell);
  return number && std::isfinite(*number) && fmt::to_string(*number) == cell && !is_code(cell);
}

bool is_code(std::string_view cell) {
  constexpr size_t kMaxExactDigits = 15;
  if (cell.size() < 2 || (cell.front() != '0' && cell.size() <= kMaxExactDigits) || !is_integer(cell))
    return false;
  if (!is_digit(cell.front())) cell.remove_prefix(1);
  // float64 does not represent every integer above 2^53.
  return cell.front() == '0' || parse_number<uint64_t>(cell).value_or(UINT64_MAX) > (uint64_t{1} << 53U);
}

}  // namespace dgm
