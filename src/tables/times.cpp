#include "tables/times.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "core/text.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                      "may",       "june",     "july",     "august",
                                                      "september", "october",  "november", "december"};

std::optional<double> get_days_since_epoch(std::chrono::year_month_day date) {
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count();
}

/// Parses `digits` as YYYYMM, YYYYMMDD or YYYYMMDDhhmmss.
std::optional<Time> parse_compact_time(std::string_view digits) {
  if ((digits.size() != 6 && digits.size() != 8 && digits.size() != 14) || digits.front() == '0')
    return std::nullopt;
  std::string extended(digits.substr(0, 4));
  for (size_t i = 4; i < digits.size(); i += 2) (extended += "-- ::"[(i - 4) / 2]) += digits.substr(i, 2);
  std::optional<Time> time = parse_time(extended, true);
  if (time) time->is_compact = true;
  return time;
}

/// Parses YYYY-MM-DD as days since 1970. This fast path is several times faster than TimeParser.
std::optional<double> parse_iso_date(std::string_view cell) {
  if (cell.size() != 10 || cell[4] != '-' || cell[7] != '-') return std::nullopt;
  const auto read_digits = [&](size_t offset, size_t count) {
    return parse_number<uint16_t>(cell.substr(offset, count));
  };
  const auto year = read_digits(0, 4);
  if (!year) return std::nullopt;
  return get_days_since_epoch(std::chrono::year(*year) / read_digits(5, 2).value_or(0) /
                              read_digits(8, 2).value_or(0));
}

/// Parses date and time fields from the start of lower-case text.
class TimeParser {
 public:
  explicit TimeParser(std::string_view text) : remaining_(text) {}

  bool is_done() const { return remaining_.empty(); }

  /// Returns days since 1970. Consumes nothing on failure.
  std::optional<double> parse_date(bool day_first) {
    if (const std::optional<double> days = parse_iso_date(remaining_.substr(0, 10));
        days && !is_integer(remaining_.substr(10, 1))) {
      remaining_.remove_prefix(10);
      return days;
    }
    const std::string_view start = remaining_;
    if (const std::optional<double> days = parse_calendar_date(day_first).and_then(get_days_since_epoch))
      return days;
    remaining_ = start;
    return std::nullopt;
  }

  /// Parses a month such as 2020-01, 01/2020 or Jan 2020. Returns its first day, in days since 1970.
  std::optional<double> parse_month() {
    int month = consume_name(kMonths);
    std::string_view first = month > 0 ? "" : consume_digits();
    const std::string_view separator = consume_any_of("-/ ");
    std::string_view second = consume_digits();
    if (first.size() == 4) std::swap(first, second);
    if (month == 0 && first.size() == 2 && separator != " ") month = parse_integer(first);
    if (separator.size() != 1 || second.size() != 4 || !is_done()) return std::nullopt;
    return get_days_since_epoch(std::chrono::year(parse_integer(second)) / month / 1);
  }

  /// Returns seconds since midnight.
  std::optional<double> parse_time_of_day() {
    consume_any_of(", t");
    const std::string_view hours = consume_digits();
    if (hours.empty() || hours.size() > 2 || !consume_prefix(":")) return std::nullopt;
    const std::string_view minutes = consume_digits();
    std::string seconds(consume_prefix(":") ? consume_digits() : "00");
    if (minutes.size() != 2 || seconds.size() != 2) return std::nullopt;
    if (consume_prefix(".") || consume_prefix(",")) (seconds += '.') += consume_digits();
    const double second = parse_number<double>(seconds).value_or(0);
    consume_any_of(" ");
    const bool is_pm = consume_prefix("pm");
    const bool is_12_hour = is_pm || consume_prefix("am");
    if (parse_integer(hours) > (is_12_hour ? 12 : 23) || parse_integer(minutes) > 59 || second >= 61)
      return std::nullopt;
    const int hour = is_12_hour ? parse_integer(hours) % 12 + (is_pm ? 12 : 0) : parse_integer(hours);
    return 3600 * hour + 60 * parse_integer(minutes) + second;
  }

  /// Returns the UTC offset in seconds.
  std::optional<double> parse_utc_offset() {
    consume_any_of(" ");
    const bool has_zone_name = consume_prefix("z") || consume_prefix("utc") || consume_prefix("gmt");
    const int sign = consume_prefix("+") ? 1 : consume_prefix("-") ? -1 : 0;
    if (sign == 0) return has_zone_name ? std::optional(0.0) : std::nullopt;
    std::string offset(consume_digits());
    if (consume_prefix(":")) offset += consume_digits();
    if (offset.size() <= 2) offset += "00";
    return offset.size() > 4 ? std::nullopt
                             : std::optional(sign * (3600 * (parse_integer(offset) / 100) +
                                                     60 * (parse_integer(offset) % 100)));
  }

 private:
  static int parse_integer(std::string_view digits) { return parse_number<int>(digits).value_or(0); }

  std::string_view consume_any_of(std::string_view characters) {
    const std::string_view run = remaining_.substr(0, remaining_.find_first_not_of(characters));
    remaining_.remove_prefix(run.size());
    return run;
  }
  std::string_view consume_digits() { return consume_any_of("0123456789"); }
  bool consume_prefix(std::string_view text) {
    const bool found = remaining_.starts_with(text);
    if (found) remaining_.remove_prefix(text.size());
    return found;
  }

  /// Consumes one of `names`, or a prefix of 3 or more letters. Returns its 1-based index, or 0 for no match.
  template <size_t kCount>
  int consume_name(const std::array<std::string_view, kCount>& names) {
    const std::string_view letters =
        remaining_.substr(0, remaining_.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
    const auto found = std::ranges::find_if(
        names, [&](std::string_view name) { return letters.size() >= 3 && name.starts_with(letters); });
    if (found == names.end()) return 0;
    remaining_.remove_prefix(letters.size());
    return static_cast<int>(found - names.begin()) + 1;
  }

  std::optional<std::chrono::year_month_day> parse_calendar_date(bool day_first) {
    constexpr std::array<std::string_view, 7> kDays = {"monday", "tuesday",  "wednesday", "thursday",
                                                       "friday", "saturday", "sunday"};
    if (consume_name(kDays) > 0) consume_any_of(", ");

    std::vector<std::string_view> numbers;
    std::string_view separator;
    int month = 0;
    for (int field = 0; field < 3; ++field) {
      if (field > 0) separator = consume_any_of("-/., ");
      if (const int month_number = month == 0 && field < 2 ? consume_name(kMonths) : 0; month_number > 0) {
        month = month_number;
      } else if (numbers.emplace_back(consume_digits()).empty()) {
        return std::nullopt;
      }
    }

    const bool is_year_first = numbers.front().size() == 4;
    const std::string_view year = is_year_first ? numbers.front() : numbers.back();
    numbers.erase(is_year_first ? numbers.begin() : numbers.end() - 1);
    if (numbers.front().size() > 2 || numbers.back().size() > 2 || (year.size() != 2 && year.size() != 4))
      return std::nullopt;
    if (month == 0) {
      // Reject 21-03-05, which may be year-first, and version numbers such as 1.2.10.
      const bool allows_short_year =
          separator == "/" || (separator == "." && numbers[0].size() + numbers[1].size() == 4);
      if (separator == " " || separator == "," || (year.size() == 2 && !allows_short_year))
        return std::nullopt;
      if (!is_year_first && (day_first || separator == ".")) std::swap(numbers[0], numbers[1]);
      month = parse_integer(numbers[0]);
    }
    constexpr int kCenturyPivot = 69;  // POSIX strptime convention
    const int century = year.size() == 4 ? 0 : parse_integer(year) < kCenturyPivot ? 2000 : 1900;
    return std::chrono::year(century + parse_integer(year)) / month / parse_integer(numbers.back());
  }

  std::string_view remaining_;
};

}  // namespace

std::optional<double> Time::convert_to_clock(Clock target) const {
  if ((clock == Clock::kTimeOfDay) != (target == Clock::kTimeOfDay)) return std::nullopt;
  if (target == Clock::kMonth) {
    const std::chrono::year_month_day date{
        std::chrono::sys_days(std::chrono::days(std::llround(std::floor(seconds / kSecondsPerDay))))};
    return (date.year() / date.month() - std::chrono::year(1970) / 1).count();
  }
  if (clock == Clock::kMonth) return std::nullopt;
  return target == Clock::kDate ? seconds / kSecondsPerDay : seconds;
}

std::optional<Time> parse_time_any_order(std::string_view cell) {
  return parse_time(cell, true).or_else([&] { return parse_time(cell, false); });
}

std::optional<Time> parse_time(std::string_view cell, bool day_first) {
  cell = trim(cell);
  // pandas writes a column of integers that has missing values as floats.
  if (const std::string_view digits = cell.ends_with(".0") ? cell.substr(0, cell.size() - 2) : cell;
      is_integer(digits))
    return parse_compact_time(digits);
  const std::string text = to_lower(cell);
  TimeParser parser(text);
  const std::optional<double> days = parser.parse_date(day_first);
  if (const std::optional<double> month = days ? std::nullopt : TimeParser(text).parse_month())
    return Time{*month * kSecondsPerDay, Clock::kMonth};
  if (days && parser.is_done()) return Time{*days * kSecondsPerDay, Clock::kDate};
  const std::optional<double> seconds = parser.parse_time_of_day();
  const std::optional<double> utc_offset = days ? parser.parse_utc_offset() : std::nullopt;
  if (!seconds || !parser.is_done()) return std::nullopt;
  if (!days) return Time{*seconds, Clock::kTimeOfDay};
  return Time{*days * kSecondsPerDay + *seconds - utc_offset.value_or(0),
              utc_offset ? Clock::kUtc : Clock::kDateTime};
}

}  // namespace dgm
