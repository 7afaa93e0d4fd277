#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/checks.h"
#include "dgm/columns/schema.h"

namespace dgm {
namespace {

/// Returns the names, indexed by Clock.
const std::vector<std::string>& get_clock_names() {
  static const std::vector<std::string> names = {
      "number", "date",          "date and time",  "date and time in UTC", "time of day",
      "month",  "duration in s", "duration in ms", "duration in us",       "duration in ns"};
  return names;
}

}  // namespace

std::string_view get_clock_name(Clock clock) { return get_clock_names()[static_cast<size_t>(clock)]; }

Clock parse_clock_name(std::string_view name) { return parse_enum<Clock>("clock", name, get_clock_names()); }

double convert_to_seconds(double value, Clock clock) {
  if (is_duration(clock))
    return value / std::pow(1000, std::to_underlying(clock) - std::to_underlying(Clock::kSeconds));
  if (clock == Clock::kDate) return std::round(value) * kSecondsPerDay;
  if (clock != Clock::kMonth || std::isnan(value)) return value;
  constexpr double kMaxMonths = 12 * 10'000;
  const std::chrono::months months(std::llround(std::clamp(value, -kMaxMonths, kMaxMonths)));
  const std::chrono::sys_days day(std::chrono::year(1970) / 1 / 1 + months);
  return static_cast<double>(day.time_since_epoch().count()) * kSecondsPerDay;
}

std::string format_time(double value, Clock clock, bool is_compact) {
  namespace time = std::chrono;
  constexpr double kYear1 = -719162 * kSecondsPerDay;
  constexpr double kYear10000 = 2932897 * kSecondsPerDay;
  if (std::isnan(value)) return "";
  if (!is_calendar(clock)) return fmt::to_string(value);
  if (is_compact) {
    std::string text = format_time(value, clock);
    std::erase_if(text, [](char c) { return c == '-' || c == ':' || c == ' '; });
    return text;
  }
  const double seconds = std::clamp(convert_to_seconds(value, clock), kYear1, kYear10000 - 1);
  const double whole_seconds = std::floor(seconds);
  const time::sys_time<time::microseconds> time_point(
      time::seconds(std::llround(whole_seconds)) +
      time::microseconds(std::llround((seconds - whole_seconds) * 1e6)));

  const time::sys_days day = time::floor<time::days>(time_point);
  const time::year_month_day date(day);
  std::string date_string =
      fmt::format("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()}, unsigned{date.day()});
  if (clock == Clock::kDate) return date_string;
  if (clock == Clock::kMonth) return date_string.substr(0, date_string.rfind('-'));

  const time::hh_mm_ss time_of_day(time_point - day);
  std::string time_string =
      fmt::format("{:02}:{:02}:{:02}.{:06}", time_of_day.hours().count(), time_of_day.minutes().count(),
                  time_of_day.seconds().count(), time_of_day.subseconds().count());
  time_string.erase(time_string.find_last_not_of('0') + 1);
  if (time_string.ends_with('.')) time_string.pop_back();
  if (clock == Clock::kTimeOfDay) return time_string;
  return clock == Clock::kUtc ? fmt::format("{}T{}Z", date_string, time_string)
                              : date_string + " " + time_string;
}

}  // namespace dgm
