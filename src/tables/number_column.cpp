// Table methods for numeric columns.

#include "tables/number_column.h"

#include <cmath>

#include "core/checks.h"
#include "core/text.h"
#include "tables/file.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

/// Parses one column's cells in order, and checks that they share a decimal mark and a unit.
class NumberParser {
 public:
  NumberParser(const Table& table, int column, NumberFormat& format, const DefaultDecimal& default_decimal,
               const CustomMissingValues& missing_values)
      : table_(table),
        column_(column),
        format_(format),
        default_decimal_(default_decimal),
        missing_values_(missing_values) {}

  double parse(std::string_view cell, int64_t row) {
    if (format_.decimal == '.' || !cell.contains('.')) {
      // Hot path: from_chars is called directly because parse_number's std::optional costs 5% of read time.
      double value = 0;
      const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
      if (error == std::errc() && end == cell.data() + cell.size() && std::isfinite(value)) {
        if (format_.unitless_example.empty() || !format_.unit.empty()) check_unit({value}, cell, row);
        return value;
      }
    }
    if (is_missing(cell) || missing_values_.contains(cell)) return std::nan("");
    if (!format_.decimal && cell.find_first_of(".,") != std::string_view::npos) infer_decimal_mark(cell, row);
    const std::optional<FormattedNumber> number = parse_formatted_number(cell, format_.decimal.value_or('.'));
    if (!number && find_decimal_mark(cell))
      fail_mixed_formats(cell, row, format_.decimal_example, "decimal marks");
    if (!number || !std::isfinite(number->value)) {
      throw CellTypeError(
          table_.describe_unreadable_cell(row, column_, cell, number ? "a finite number" : "a number"),
          column_);
    }
    check_unit(*number, cell, row);
    return number->value;
  }

 private:
  void infer_decimal_mark(std::string_view cell, int64_t row) {
    bool has_integer = false;
    table_.scan_cells(column_, Table::kAllRows, [&](std::string_view other) {
      has_integer = has_integer || is_integer(other);
      if (!missing_values_.contains(other)) format_.decimal = find_decimal_mark(other);
      format_.decimal_example = format_.decimal ? other : cell;
      return !format_.decimal;
    });
    if (format_.decimal) return;
    // In a file with decimal commas, a column with only cells like 1.234 may still use decimal points.
    const bool is_ambiguous = default_decimal_.mark
                                  ? default_decimal_.mark == ',' && cell.contains('.') && !has_integer &&
                                        !default_decimal_.allows_point_groups
                                  : default_decimal_.has_conflict || cell.contains(',');
    if (is_ambiguous && is_formatted_number(cell))
      fail("{}: the decimal mark of '{:.60}' is ambiguous; pass --decimal ',' or --decimal '.'",
           table_.format_location(row, column_), cell);
    format_.decimal = default_decimal_.mark.value_or('.');
  }

  void check_unit(const FormattedNumber& number, std::string_view cell, int64_t row) {
    if (number.value == 0 || missing_values_.contains(number.value)) return;
    if (number.unit.empty()) {
      if (format_.unitless_example.empty()) format_.unitless_example = cell;
    } else if (format_.unit.empty()) {
      format_.unit = number.unit;
      format_.has_unit_prefix = number.has_unit_prefix;
      format_.unit_example = cell;
    } else if (number.unit != format_.unit) {
      fail_mixed_formats(cell, row, format_.unit_example, "units");
    }
    // Mixing 5 and $4 is allowed, but mixing 0.052 and 4% is ambiguous.
    if (format_.unit == "%" && !format_.unitless_example.empty())
      fail_mixed_formats(cell, row, number.unit.empty() ? format_.unit_example : format_.unitless_example,
                         "units");
  }

  [[noreturn]] void fail_mixed_formats(std::string_view cell, int64_t row, std::string_view other,
                                       std::string_view property_name) const {
    throw CellTypeError(
        fmt::format("{}: '{:.60}' and '{:.60}' have different {}; use one format for the whole column",
                    table_.format_location(row, column_), cell, other, property_name),
        column_);
  }

  const Table& table_;
  int column_;
  NumberFormat& format_;
  const DefaultDecimal& default_decimal_;
  const CustomMissingValues& missing_values_;
};

}  // namespace

void Table::parse_numbers(int column, double* values) const {
  NumberParser parser(*this, column, file_->number_formats[column], file_->default_decimal,
                      file_->missing_values);
  int64_t row = 0;
  scan_cells(column, kAllRows, [&](std::string_view cell) {
    values[row] = parser.parse(cell, row);
    ++row;
    return true;
  });
}

torch::Tensor Table::read_numbers(const std::vector<int>& columns) const {
  torch::Tensor values = read_unmasked_numbers(columns);
  file_->missing_values.mask(values);
  // NumberParser has already rejected infinite values in delimited text.
  if (get_declared_type(0).kind == DeclaredType::Kind::kNone || values.sum().isfinite().item<bool>())
    return values;
  if (const torch::Tensor infinite = values.isinf().nonzero(); infinite.numel() > 0) {
    const auto position = infinite.accessor<int64_t, 2>()[0];
    fail("{0}: {1} is not a finite number; if it means a missing value, pass --missing-values {1}",
         format_location(position[0], columns[position[1]]), values[position[0]][position[1]].item<double>());
  }
  return values;
}

std::string Table::format_number(int column, double value) const {
  const NumberFormat& format = file_->number_formats[column];
  std::string digits = fmt::to_string(std::abs(value));
  std::ranges::replace(digits, '.', format.decimal.value_or(file_->default_decimal.mark.value_or('.')));
  const std::string_view sign = value < 0 ? "-" : "";
  return format.has_unit_prefix ? fmt::format("{}{}{}", sign, format.unit, digits)
                                : fmt::format("{}{}{}", sign, digits, format.unit);
}

}  // namespace dgm
