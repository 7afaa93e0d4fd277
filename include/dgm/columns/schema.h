#pragma once

#include <torch/types.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dgm/core/variables.h"

namespace dgm {

enum class ColumnType : std::uint8_t {
  kReal,
  kCategorical,
  kConstant,  ///< One value in every training row. It adds 0 to the log-density.
  kLevel,     ///< A bit's probability, scaled to [0, values[1]]. Cannot be mixed with other types.
};

/// Converts between a ColumnType and its name in model files.
std::string_view get_type_name(ColumnType type);
ColumnType parse_column_type(std::string_view name);

/// The time unit of a column: days since 1970 (kDate), months since January 1970 (kMonth), seconds since
/// midnight (kTimeOfDay), seconds since 1970 (kDateTime, kUtc), or the unit of a duration.
enum class Clock : std::uint8_t {
  kNone,
  kDate,
  kDateTime,
  kUtc,
  kTimeOfDay,
  kMonth,
  kSeconds,
  kMilliseconds,
  kMicroseconds,
  kNanoseconds,
};

constexpr double kSecondsPerDay = 86400;

constexpr bool is_duration(Clock clock) { return clock >= Clock::kSeconds; }
/// Returns whether values of `clock` are formatted as dates or times instead of numbers.
constexpr bool is_calendar(Clock clock) { return clock != Clock::kNone && !is_duration(clock); }

/// Converts between a Clock and its name in model files.
std::string_view get_clock_name(Clock clock);
Clock parse_clock_name(std::string_view name);
/// Converts `value` to seconds since 1970, seconds since midnight or a duration in seconds, by its `clock`.
double convert_to_seconds(double value, Clock clock);
/// Formats `value` in ISO 8601 to the microsecond, without separators if `is_compact`. Durations are numbers.
std::string format_time(double value, Clock clock, bool is_compact = false);

/// The values origin + k × step for integer k. A `step` of 0 means continuous values.
struct Grid {
  double step = 0, origin = 0;

  bool operator==(const Grid&) const = default;
};

/// The support of a real column: unbounded, [low, ∞) or [low, high].
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool periodic = false;  ///< If set, values are taken modulo `high - low`.

  bool operator==(const Range&) const = default;
};

/// The name, type and support of one table column.
struct Column {
  std::string name;
  ColumnType type = ColumnType::kReal;

  /// In ascending order: the support of a categorical or constant column, or a real column's point masses.
  std::vector<double> values = {};

  /// The label of each value 0, 1, ... of a text column.
  std::vector<std::string> labels = {};
  /// A real column is dequantized within a grid step in training, and its samples are rounded to the grid.
  Grid grid = {};
  Range range = {};
  Clock clock = Clock::kNone;
  bool is_compact = false;  ///< Whether dates are written without separators, as in 20200131.
  /// Inferred bounds of a real column. Samples are reflected at them, and a value beyond them is penalized.
  Range support = {};
  /// Far limits at which the samples of a neural model are clamped. They do not affect scores.
  Range limits = {};
  /// For dates or timestamps, the relative frequency of each day or hour of the week from Thursday, or empty.
  std::vector<double> weekly_cycle = {};
  /// Whether training rows lacked this column, so that the model also learns which cells are missing.
  bool has_missing_values = false;

  /// Create a column from `cells` [rows], `max_value` or `labels`. A single distinct value gives a constant
  /// column, except for levels. `make_real` ignores NaN.
  static Column make_real(std::string name, const torch::Tensor& cells);
  static Column make_categorical(std::string name, const torch::Tensor& cells);
  static Column make_level(std::string name, double max_value) {
    return {std::move(name), ColumnType::kLevel, {0, max_value}};
  }
  static Column make_text(std::string name, std::vector<std::string> labels);

  /// Formats `values[index]` as in the user's files.
  std::string format_category(size_t index) const;

  /// Formats `value` as a label, time or number.
  std::string format_value(double value) const;
  /// Returns a description such as "real, in steps of 0.1; often exactly 0".
  std::string get_description() const;
  bool has_point_masses() const { return type == ColumnType::kReal && !values.empty(); }
  /// Returns whether the column has one category for each grid point. Any other value is then penalized.
  bool is_ordinal() const { return type == ColumnType::kCategorical && grid.step > 0; }
  bool is_bounded() const { return range != Range(); }
  /// Throws if `values`, `labels`, `range` or `grid` is invalid for the column's `type`.
  void check() const;

  bool operator==(const Column&) const = default;

 private:
  std::string describe_type() const;
};

/// The term added to the log-density of a cell that is outside an inferred support, or breaks a Relation.
constexpr double kViolationPenalty = -20;

/// An exact relation between feature columns, which are given by index.
struct Relation {
  enum class Kind : std::uint8_t {
    kMapping,  ///< target = coefficients[the category index of the single source]
    kLinear,   ///< target = offset + Σ coefficients[i] × sources[i]
    kOrder,    ///< target ≥ offset + the single source
  };

  Kind kind;
  int64_t target;
  std::vector<int64_t> sources;
  std::vector<double> coefficients = {};
  double offset = 0;
  double scale =
      1;  ///< The spread of a linear target, which sets the tolerance when sampling given its value.

  /// Returns whether the target is computed from the sources, and so is no feature of the inner model.
  bool derives_target() const { return kind != Kind::kOrder; }
  /// Returns a description such as "total = a + b", with the names of `columns`.
  std::string get_description(const std::vector<Column>& columns) const;

  bool operator==(const Relation&) const = default;
};

/// The layout of features that are pixels: row-major, with interleaved channels.
struct Image {
  int64_t height = 0, width = 0, channels = 1;
  double white_level = 1;  ///< The maximum pixel value; black is 0.

  int64_t size() const { return height * width * channels; }

  /// Throws UsageError unless `size()` equals `features` and `channels` is 1 or 3.
  void check(int64_t features) const;

  bool operator==(const Image&) const = default;
};

/// The user's columns, in the order of a model's arguments.
struct Schema {
  std::vector<Column> features;
  std::vector<Column> context = {};

  /// The edges of a Bayesian network. Node indices follow the order of `columns()`.
  std::vector<Edge> graph = {};

  std::optional<Image> image = {};

  /// Strings and numbers that denote a missing value in the user's files, in addition to the defaults.
  std::vector<std::string> missing_values = {};

  /// The name of the column that weighted the training rows, or "".
  std::string weight = {};
  /// The orders, sorted so that each comes after those that move its source, followed by the other relations.
  std::vector<Relation> relations = {};
  /// Whether `graph` was learned from the rows, so that its directions need not be causal.
  bool is_graph_learned = false;

  /// Returns the feature columns followed by the context columns.
  std::vector<Column> columns() const;
  /// Returns the feature columns, with the constant 0 in place of each one that a relation derives.
  std::vector<Column> get_base_features() const;

  bool operator==(const Schema&) const = default;
};

/// Returns the name of each of `columns`.
std::vector<std::string> get_column_names(const std::vector<Column>& columns);

}  // namespace dgm
