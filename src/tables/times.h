#pragma once

// Parsing of dates and times.

#include <optional>
#include <string_view>

#include "dgm/columns/schema.h"

namespace dgm {

struct Time {
  double seconds;  ///< Since 1970 in UTC, or since midnight for a time of day.
  Clock clock;
  bool is_compact = false;

  /// Returns this time in the units of `target`. Returns nullopt if exactly one of `clock` and `target` is a
  /// time of day, or if only `clock` is a month.
  std::optional<double> convert_to_clock(Clock target) const;
};

/// Parses `cell` as a date or time. `day_first` applies only to dates such as 03/04/2020.
std::optional<Time> parse_time(std::string_view cell, bool day_first);

/// Parses `cell` as day-first, or else as month-first.
std::optional<Time> parse_time_any_order(std::string_view cell);

}  // namespace dgm
