#include "tables/csv/numeric_header.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

bool is_year(double value) { return value >= 1700 && value <= 2200 && value == std::floor(value); }

/// Returns the values of `record` in `columns`, with NaN for non-numeric cells.
std::vector<double> parse_record_numbers(const Record& record, const std::vector<size_t>& columns) {
  std::vector<double> numbers;
  for (const size_t column : columns) {
    const std::string& cell = record.cells[column];
    const auto number = parse_formatted_number(cell);
    numbers.push_back(number ? number->value : std::nan(""));
  }
  return numbers;
}

bool is_evenly_spaced(const std::vector<double>& numbers) {
  if (numbers.size() < 2 || numbers[0] == numbers[1]) return false;
  const double step = numbers[1] - numbers[0];
  return std::ranges::all_of(numbers | std::views::pairwise_transform(std::minus()),
                             [&](double difference) { return std::abs(difference / step + 1) < 1e-6; });
}

bool are_ordered_years(const std::vector<double>& numbers) {
  return std::ranges::all_of(numbers, is_year) &&
         (std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end() ||
          std::ranges::adjacent_find(numbers, std::less_equal()) == numbers.end());
}

/// Returns whether at least half of `numbers` are atypical of their columns in `body`: an integer in a
/// fractional column, or outside the column's range extended by `margin` times its width.
bool are_atypical(const std::vector<double>& numbers, const std::vector<std::vector<double>>& body,
                  double margin) {
  constexpr size_t kMinRowsForRange = 8;
  size_t atypical_count = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    std::vector<double> column;
    for (const std::vector<double>& row : body) {
      if (!std::isnan(row[i])) column.push_back(row[i]);
    }
    if (column.empty()) {
      ++atypical_count;
      continue;
    }
    const auto [low, high] = std::ranges::minmax(column);
    const auto fraction_count =
        std::ranges::count_if(column, [](double value) { return value != std::floor(value); });
    const bool is_outside =
        numbers[i] < low - margin * (high - low) || numbers[i] > high + margin * (high - low);
    if ((numbers[i] == std::floor(numbers[i]) && 2 * fraction_count > std::ssize(column)) ||
        (is_outside && (column.size() >= kMinRowsForRange || is_year(numbers[i]))))
      ++atypical_count;
  }
  return 2 * atypical_count >= numbers.size();
}

}  // namespace

int count_recurring_cells(const TextSample& sample, size_t record_index, bool words_only) {
  constexpr size_t kRowsPerCategory = 8;
  const std::span later_records = std::span(sample.records).subspan(record_index + 1);
  int count = 0;
  for (size_t i = 0; i < sample.column_count; ++i) {
    if (words_only && sample.column_types[i] != CellType::kWord) continue;
    std::set<std::string_view> seen;
    for (const Record& row : later_records) {
      if (sample.is_row(row)) seen.insert(row.cells[i]);
    }
    count += seen.contains(sample.records[record_index].cells[i])     ? 1
             : kRowsPerCategory * seen.size() <= later_records.size() ? -1
                                                                      : 0;
  }
  return count;
}

HeaderEvidence assess_numeric_header(const TextSample& sample, size_t record_index, bool is_below_header) {
  const Record& record = sample.records[record_index];
  std::vector<size_t> columns;
  bool has_word_above_numbers = false;
  for (size_t i = 0; i < sample.column_count; ++i) {
    const CellType type = sample.classify(record.cells[i]);
    if (type == CellType::kNumber) columns.push_back(i);
    has_word_above_numbers |=
        sample.is_typed(i) && (type == CellType::kWord || (i == 0 && record.cells[i].empty()));
  }
  const std::vector<double> numbers = parse_record_numbers(record, columns);
  const bool are_years = !numbers.empty() && are_ordered_years(numbers);
  const bool is_equidistant = is_evenly_spaced(numbers);
  // pandas writes the header ",0" for an unnamed Series.
  if (!is_below_header && record.cells == std::vector<std::string>{"", "0"} && sample.is_typed(1))
    return HeaderEvidence::kStrong;
  const bool is_increasing =
      numbers.size() > 2 && std::ranges::adjacent_find(numbers, std::greater_equal()) == numbers.end();
  if (!are_years && (is_below_header || !(is_equidistant || is_increasing))) return HeaderEvidence::kNone;

  std::vector<std::vector<double>> body;
  for (const Record& row : std::span(sample.records).subspan(record_index + 1)) {
    if (sample.is_row(row)) body.push_back(parse_record_numbers(row, columns));
  }
  const auto has_same_pattern = [&](const std::vector<double>& row) {
    return are_years ? are_ordered_years(row)
                     : is_evenly_spaced(row) && (row.size() > 2 || row[1] - row[0] == 1);
  };
  if (2 * std::ranges::count_if(body, has_same_pattern) >= std::ssize(body)) return HeaderEvidence::kNone;

  const bool is_atypical = are_atypical(numbers, body, are_years ? 0 : 1);
  if (is_below_header)
    return is_atypical && numbers.size() > 2 ? HeaderEvidence::kStrong : HeaderEvidence::kNone;
  const bool has_names =
      has_word_above_numbers || count_recurring_cells(sample, record_index, /*words_only=*/true) < 0;
  if (are_years) {
    if (has_names || (is_atypical && numbers.size() > 1) || (is_equidistant && numbers.size() > 2))
      return HeaderEvidence::kStrong;
    return is_atypical || numbers.size() > 1 ? HeaderEvidence::kAmbiguous : HeaderEvidence::kNone;
  }
  const bool counts_from_zero = is_equidistant && numbers[0] == 0 && numbers[1] == 1;
  if (numbers.size() == 2 && !counts_from_zero) return HeaderEvidence::kNone;
  const bool has_word = sample.classify(record.cells.front()) == CellType::kWord;
  if ((is_atypical && (has_names || counts_from_zero)) ||
      (has_word_above_numbers && (has_word || is_equidistant)))
    return HeaderEvidence::kStrong;
  const bool is_suspicious = is_equidistant ? is_atypical || has_names || numbers.size() > 3 ||
                                                  (counts_from_zero && numbers.size() > 2)
                                            : is_atypical && (has_word || numbers.size() > 4);
  return is_suspicious ? HeaderEvidence::kAmbiguous : HeaderEvidence::kNone;
}

}  // namespace dgm
