// Table methods for date and time columns.

#include <algorithm>
#include <cmath>

#include "core/checks.h"
#include "dgm/tables/table.h"
#include "tables/file.h"
#include "tables/times.h"

namespace dgm {
namespace {

std::optional<double> parse_time_value(Clock clock, std::string_view cell, bool day_first) {
  const std::optional<Time> time = parse_time(cell, day_first);
  return time ? time->convert_to_clock(clock) : std::nullopt;
}

/// Restricts compact dates and months to the years 1800 to 2199, because integers can match their formats.
bool is_plausible(const Time& time) {
  const double year = 1970 + time.convert_to_clock(Clock::kMonth).value_or(0) / 12;
  return (!time.is_compact && time.clock != Clock::kMonth) || (year >= 1800 && year < 2200);
}

/// Returns whether all `cells` are months, unless all could be year ranges such as 2010-11 and 2011-12.
bool contains_only_months(const std::vector<std::string>& cells) {
  bool are_year_ranges = true;
  for (const std::string& cell : cells) {
    const std::optional<Time> time = parse_time(cell, true);
    if (!time || time->clock != Clock::kMonth) return false;
    const auto months = std::llround(time->convert_to_clock(Clock::kMonth).value()) + 1970LL * 12;
    are_year_ranges = are_year_ranges && (months / 12 + 1) % 100 == months % 12 + 1;
  }
  return !are_year_ranges;
}

}  // namespace

std::vector<std::string> Table::sample_first_cells(int column) const {
  constexpr int64_t kMaxSampleCells = 1000;
  std::vector<std::string> cells;
  // The first rows may all be empty.
  for (const int64_t max_rows : {kMaxSampleCells, kAllRows}) {
    if (!cells.empty()) break;
    scan_cells(column, max_rows, [&](std::string_view cell) {
      if (!file_->is_missing_value(cell)) cells.emplace_back(cell);
      return std::ssize(cells) < kMaxSampleCells;
    });
  }
  return cells;
}

TimeFormat Table::infer_time_format(int column, bool is_declared) const {
  const DeclaredType type = get_declared_type(column);
  if (is_duration(type.duration_unit)) return {type.duration_unit};
  if (type.kind == DeclaredType::Kind::kElement && !is_declared) return {};

  const std::vector<std::string> sample = sample_first_cells(column);
  std::optional<Time> example;
  size_t failure_count = 0;
  for (const std::string& cell : sample) {
    const std::optional<Time> time = parse_time_any_order(cell);
    if (time && (is_declared || is_plausible(*time))) {
      if (!example) example = time;
    } else if (2 * ++failure_count >= sample.size() && !is_declared) {
      return {};
    }
  }
  if (!example) return {};

  std::vector<std::string> cells = read_text(column);
  std::erase_if(cells, [&](const std::string& cell) { return file_->is_missing_value(cell); });
  if (example->clock == Clock::kMonth)
    return is_declared || contains_only_months(cells) ? TimeFormat{Clock::kMonth, example->is_compact}
                                                      : TimeFormat();
  // A column whose timestamps are all at midnight is a date column.
  for (const std::string& cell : cells) {
    const std::optional<Time> time = parse_time_any_order(cell);
    if (!time || time->clock == Clock::kMonth) continue;
    if (time->clock > Clock::kDateTime || std::fmod(time->seconds, kSecondsPerDay) != 0)
      return {time->clock, time->is_compact};
  }
  return {Clock::kDate, example->is_compact};
}

// The first unambiguous date determines the order.
std::optional<bool> Table::infer_date_order(int column, Clock clock) const {
  for (const std::string& cell : read_text(column)) {
    const bool is_day_first = parse_time_value(clock, cell, true).has_value();
    if (is_day_first != parse_time_value(clock, cell, false).has_value()) return is_day_first;
  }
  return std::nullopt;
}

torch::Tensor Table::read_times(int column, Clock clock) const {
  if (is_duration(clock)) {
    const Clock unit = get_declared_type(column).duration_unit;
    const int exponent = is_duration(unit) ? std::to_underlying(clock) - std::to_underlying(unit) : 0;
    const torch::Tensor counts = read_numbers({column}).squeeze(1);
    return exponent < 0 ? counts / std::pow(1000, -exponent) : counts * std::pow(1000, exponent);
  }
  std::optional<bool> day_first = file_->options.day_first;
  if (!day_first && file_->day_first.contains(column)) day_first = file_->day_first.at(column);
  const auto resolve_date_order = [&](std::string_view cell, int64_t row) {
    day_first = infer_date_order(column, clock);
    if (!day_first)
      for_each_chunk(
          [&](const Table& chunk) { return !(day_first = chunk.infer_date_order(column, clock)); });
    if (!day_first)
      fail("{}: the day/month order of '{}' is ambiguous; pass --dates day-first or --dates month-first",
           format_location(row, column), cell);
    file_->day_first[column] = *day_first;
  };

  torch::Tensor values = torch::full({rows_}, std::nan(""), torch::kDouble);
  int64_t row = -1;
  scan_cells(column, kAllRows, [&, output = values.data_ptr<double>()](std::string_view cell) {
    ++row;
    if (file_->is_missing_value(cell)) return true;
    const bool starts_with_year = cell.size() > 4 && is_integer(cell.substr(0, 4));
    if (!day_first && !starts_with_year &&
        parse_time_value(clock, cell, true) != parse_time_value(clock, cell, false))
      resolve_date_order(cell, row);
    const std::optional<double> value = parse_time_value(clock, cell, day_first.value_or(true));
    if (!value)
      throw CellTypeError(
          describe_unreadable_cell(row, column, cell,
                                   fmt::format("a {} in the column's format", get_clock_name(clock))),
          column);
    output[row] = *value;
    return true;
  });
  return values;
}

}  // namespace dgm
