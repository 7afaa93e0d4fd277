#include "api/conditions.h"

#include <numeric>

#include "columns/real_codec.h"
#include "core/checks.h"
#include "core/text.h"
#include "tables/times.h"

namespace dgm::api {
namespace {

double parse_number_or_time(const Column& column, const std::string& text, const std::string& option_name) {
  if (!is_calendar(column.clock)) return parse_real(option_name, text);
  const std::optional<Time> time = parse_time(text, true);
  const std::optional<Time> month_first_time = parse_time(text, false);
  if (!time || !month_first_time || time->seconds != month_first_time->seconds ||
      !time->convert_to_clock(column.clock))
    fail<UsageError>("{} must be a {} in the format {}, got '{}'", option_name, get_clock_name(column.clock),
                     format_time(0, column.clock), text);
  return time->convert_to_clock(column.clock).value();
}

/// A text that is split at a comparison operator.
struct Comparison {
  std::string left, right;
  bool is_less, is_strict;

  /// Splits `text` at the `<` or `>` at `position`.
  Comparison(std::string_view text, size_t position)
      : left(trim(text.substr(0, position))),
        is_less(text[position] == '<'),
        is_strict(!text.substr(position + 1).starts_with('=')) {
    right = trim(text.substr(position + (is_strict ? 1 : 2)));
  }
};

/// Narrows the range of `columns[index]` by the condition that it is below `bound_text`, or else above it.
void add_bound(const std::vector<Column>& columns, int64_t index, const std::string& bound_text,
               bool is_upper, bool is_strict, Query& query) {
  const Column& column = columns[index];
  if (!column.labels.empty())
    fail<UsageError>("--given: column '{}' has labels, which have no order; pass --given {}=LABEL",
                     column.name, column.name);
  double bound = parse_number_or_time(column, bound_text, "--given " + column.name);
  if (is_strict) bound = std::nextafter(bound, is_upper ? -HUGE_VAL : HUGE_VAL);
  Interval& range = query.ranges[index];
  range = is_upper ? Interval{range.low, std::min(range.high, bound)}
                   : Interval{std::max(range.low, bound), range.high};

  const double low = std::max({range.low, column.range.low, column.support.low});
  const double high = std::min({range.high, column.range.high, column.support.high});
  bool has_real_value = column.type == ColumnType::kReal && low <= high;
  if (has_real_value && high - low < 2 * column.grid.step)
    has_real_value = Interval{low, high}.contains(round_value(column.grid, std::midpoint(low, high)));
  if (!has_real_value && std::ranges::none_of(column.values, std::bind_front(&Interval::contains, range)))
    fail<UsageError>("--given: no value of column '{}' is in the range; it is {}", column.name,
                     column.get_description());
}

// Names and labels may contain the operators, so each position is tried until it leaves a column's name.
void add_condition(const std::string& text, const std::vector<Column>& columns, Query& query) {
  const NameIndex names(get_column_names(columns));
  for (size_t i = text.find_first_of("<>="); i != std::string::npos; i = text.find_first_of("<>=", i + 1)) {
    const std::optional<int> index = names.find(std::string(trim(text.substr(0, i))));
    if (!index) continue;
    if (text[i] == '=') {
      if (query.given.contains(*index))
        fail<UsageError>("--given sets column '{}' twice", columns[*index].name);
      // == is accepted too, as in expressions, unless the second sign may be part of a label.
      const bool has_two_signs = text.substr(i).starts_with("==") &&
                                 std::ranges::none_of(columns[*index].labels, [](const std::string& label) {
                                   return label.starts_with('=');
                                 });
      query.given[*index] =
          parse_column_value(columns[*index], std::string(trim(text.substr(i + (has_two_signs ? 2 : 1)))),
                             "--given " + columns[*index].name);
      return;
    }
    const Comparison comparison(text, i);
    return add_bound(columns, *index, comparison.right, comparison.is_less, comparison.is_strict, query);
  }
  const size_t position = text.find_first_of("<>=");
  if (position == std::string::npos || text.contains("!="))
    fail<UsageError>("--given: expected NAME=VALUE or a range such as NAME>VALUE, got '{}'", text);
  const Comparison first(text, position);
  // The text must now start with a bound, as in 1 < x or 1 < x < 2.
  if (text[position] == '=' || first.left.empty() ||
      std::isalpha(static_cast<unsigned char>(first.left.front())) != 0)
    fail<UsageError>("--given: the model has no column '{}'; {}", first.left,
                     suggest_name(first.left, get_column_names(columns)));
  const size_t last_position = names.find(first.right) ? std::string::npos : first.right.find_last_of("<>");
  const std::optional<Comparison> second = last_position != std::string::npos
                                               ? std::optional(Comparison(first.right, last_position))
                                               : std::nullopt;
  const int64_t index = find_model_column("--given", second ? second->left : first.right, columns);
  add_bound(columns, index, first.left, !first.is_less, first.is_strict, query);
  if (second) add_bound(columns, index, second->right, second->is_less, second->is_strict, query);
}

}  // namespace

int64_t find_model_column(std::string_view flag, const std::string& name,
                          const std::vector<Column>& columns) {
  const std::vector<std::string> names = get_column_names(columns);
  const std::optional<int> column = NameIndex(names).find(name);
  if (!column)
    fail<UsageError>("{}: the model has no column '{}'; {}", flag, name, suggest_name(name, names));
  return *column;
}

double parse_column_value(const Column& column, const std::string& text, const std::string& option_name) {
  const auto parse_value = [&] { return parse_number_or_time(column, text, option_name); };
  if (column.type == ColumnType::kReal) {
    const double value = parse_value();
    if (!column.range.periodic) check_between(option_name, value, column.range.low, column.range.high);
    return value;
  }
  if (column.is_ordinal()) {
    const double value = parse_value();
    if (const auto match = std::ranges::find_if(
            column.values, [&](double point) { return std::abs(point - value) < column.grid.step / 2; });
        match != column.values.end())
      return *match;
  }
  std::vector<std::string> choices;
  for (size_t i = 0; i < column.values.size(); ++i) choices.push_back(column.format_category(i));
  const std::string requested =
      column.labels.empty() ? column.format_value(parse_value()) : std::string(trim(text));
  const std::optional<int> found = NameIndex(choices).find(requested);
  if (!found)
    fail<UsageError>("{}: '{}' was never seen in training; {}", option_name, requested,
                     suggest_name(requested, choices));
  return column.values[*found];
}

std::map<int64_t, double> parse_column_values(const std::map<std::string, std::string>& texts,
                                              std::string_view flag, const std::vector<Column>& columns) {
  std::map<int64_t, double> values;
  for (const auto& [name, text] : texts) {
    const int64_t column = find_model_column(flag, name, columns);
    if (values.contains(column)) fail<UsageError>("{} sets column '{}' twice", flag, columns[column].name);
    values[column] = parse_column_value(columns[column], text, fmt::format("{} {}", flag, name));
  }
  return values;
}

Query parse_query_values(const QueryValues& query, const std::vector<Column>& columns) {
  Query result{parse_column_values(query.given, "--given", columns),
               parse_column_values(query.interventions, "--do", columns)};
  for (const std::string& condition : query.conditions) add_condition(condition, columns, result);
  for (const int64_t column : std::views::iota(int64_t{0}, std::ssize(columns))) {
    if (result.intervened.contains(column) &&
        (result.given.contains(column) || result.ranges.contains(column)))
      fail<UsageError>("column '{}' is in both --given and --do", columns[column].name);
    if (result.given.contains(column) && result.ranges.contains(column))
      fail<UsageError>("--given sets both a value and a range for column '{}'", columns[column].name);
  }
  return result;
}

}  // namespace dgm::api
