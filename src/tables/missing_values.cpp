#include "tables/missing_values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/tensors.h"
#include "core/text.h"
#include "tables/number_cells.h"
#include "tables/times.h"
#include "tables/unicode.h"

namespace dgm {
namespace {

bool is_asterisk_run(std::string_view cell) {
  return !cell.empty() && cell.find_first_not_of('*') == std::string_view::npos;
}

bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_lower(char c) { return c >= 'a' && c <= 'z'; }

/// Returns whether `label` is an abbreviation in the letter case of `marker`, which is NA, Na or na.
bool is_similar_abbreviation(std::string_view label, std::string_view marker) {
  constexpr size_t kMaxAcronymLength = 5;
  if (label.size() > kMaxAcronymLength) return false;
  if (marker == "NA") return std::ranges::any_of(label, is_upper) && std::ranges::none_of(label, is_lower);
  return is_upper(marker.front()) ? is_upper(label.front()) : is_lower(label.front());
}

bool is_boolean_literal(std::string_view label) {
  constexpr std::array<std::string_view, 4> kLiterals = {"yes", "no", "true", "false"};
  return std::ranges::contains(kLiterals, to_lower(label));
}

}  // namespace

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 14> kMarkers = {
      "", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "missing", "?", "-", ".", "\\n"};
  constexpr size_t kMaxLength = 7;
  cell = trim(cell);
  if (!cell.empty() && cell.front() >= '0' && cell.front() <= '9') return false;
  return is_asterisk_run(cell) ||
         (cell.size() <= kMaxLength && std::ranges::contains(kMarkers, to_lower(cell)));
}

bool is_missing_label(std::string_view cell) {
  if (!is_missing(cell)) return false;
  const std::string word = to_lower(trim(cell));
  return word != "none" && word != "missing" && word != "-";
}

bool is_ambiguous_marker(std::string_view cell) {
  return is_asterisk_run(cell) || (cell.size() == 2 && to_lower(cell) == "na");
}

bool resembles_labels(std::string_view marker, std::span<const std::string> labels) {
  if (marker == "*") return true;
  if (is_asterisk_run(marker))
    return std::ranges::any_of(
        labels, [&](const std::string& label) { return label != marker && is_asterisk_run(label); });
  std::vector<std::string_view> others(labels.begin(), labels.end());
  std::erase_if(others, is_ambiguous_marker);
  const auto similar_count = std::ranges::count_if(
      others, [&](std::string_view label) { return is_similar_abbreviation(label, marker); });
  // R writes NA for missing values among TRUE/FALSE and M/F, so those labels are not evidence. For "Na" and
  // "na", only another two-letter label is evidence.
  const auto is_evidence = [&](std::string_view label) {
    return (marker == "NA" ? label.size() > 1 : label.size() == 2) && !is_boolean_literal(label);
  };
  return 2 * similar_count > std::ssize(others) && std::ranges::any_of(others, is_evidence);
}

CustomMissingValues::CustomMissingValues(const std::vector<std::string>& markers) {
  for (const std::string& marker : markers) {
    match_keys_.push_back(make_match_key(marker));
    const std::optional<double> number = parse_number<double>(marker);
    if (const std::optional<Time> time = number ? std::nullopt : parse_time(marker, true);
        time && time->seconds == parse_time(marker, false).value_or(*time).seconds)
      times_.push_back(time->seconds);
    if (!number) continue;
    numbers_.push_back(*number);
    // Also match the value after rounding to float32.
    if (std::abs(*number) <= std::numeric_limits<float>::max() &&
        (std::fmod(*number, 1) != 0 || std::abs(*number) > 0x1p53))
      numbers_.push_back(static_cast<float>(*number));
  }
}

bool CustomMissingValues::contains(std::string_view cell) const {
  if (match_keys_.empty()) return false;
  const std::optional<double> number = parse_number<double>(cell);
  const std::optional<Time> time = times_.empty() ? std::nullopt : parse_time_any_order(cell);
  return (number && !is_code(cell) && contains(*number)) ||
         (time && std::ranges::contains(times_, time->seconds)) ||
         std::ranges::contains(match_keys_, make_match_key(cell));
}

bool CustomMissingValues::contains(double number) const { return std::ranges::contains(numbers_, number); }

void CustomMissingValues::mask(const torch::Tensor& values) const {
  for (const double number : numbers_) values.masked_fill_(values == number, std::nan(""));
}

}  // namespace dgm
