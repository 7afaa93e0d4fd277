// Table methods for label columns.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "tables/file.h"
#include "tables/number_cells.h"
#include "tables/unicode.h"

namespace dgm {
namespace {

struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;
};

template <class Value>
using CellMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

/// Returns whether `cell` is a missing label. String columns have nulls, so only an empty cell is missing.
bool is_missing_label_marker(DeclaredType::Kind kind, std::string_view cell) {
  return kind == DeclaredType::Kind::kString ? cell.empty() : is_missing_label(cell);
}

}  // namespace

std::optional<int64_t> Table::find_identifier_row(int column) const {
  const DeclaredType type = get_declared_type(column);
  if (type.kind != DeclaredType::Kind::kNone &&
      !(type.is_wide_integer && (read_unmasked_numbers({column}).abs() >= 0x1p53).any().item<bool>()))
    return std::nullopt;
  std::optional<int64_t> first_code;
  int64_t row = 0;
  scan_cells(column, kAllRows, [&](std::string_view cell) {
    if (!first_code && is_code(cell) && !file_->missing_values.contains(cell)) first_code = row;
    ++row;
    const bool is_fraction =
        !is_integer(cell) && is_formatted_number(cell) && !file_->missing_values.contains(cell);
    if (is_fraction) first_code.reset();
    return !is_fraction;
  });
  return first_code;
}

bool Table::is_text_column(int column) const {
  const DeclaredType::Kind kind = get_declared_type(column).kind;
  if (kind == DeclaredType::Kind::kString) {
    // A marker such as "?" makes other programs store a column of numbers as strings.
    bool has_marker = false;
    bool has_number = false;
    bool has_label = false;
    scan_cells(column, kAllRows, [&](std::string_view cell) {
      if (is_missing_label(cell) || file_->missing_values.contains(cell)) {
        has_marker = has_marker || !cell.empty();
      } else {
        (parse_number<double>(cell) && !is_code(cell) ? has_number : has_label) = true;
      }
      return !has_label;
    });
    return has_label || !has_marker || !has_number;
  }
  if (kind == DeclaredType::Kind::kOpaque || find_identifier_row(column)) return true;
  if (kind != DeclaredType::Kind::kNone) return false;

  // Limit distinct cells instead of rows, because a sorted column may start with numbers only.
  constexpr size_t kMaxDistinctCells = 1000;
  std::unordered_set<std::string, StringHash, std::equal_to<>> distinct;
  scan_cells(column, kAllRows, [&](std::string_view cell) {
    if (!distinct.contains(cell)) distinct.emplace(cell);
    return distinct.size() < kMaxDistinctCells;
  });
  std::erase_if(distinct, [&](const std::string& cell) { return file_->missing_values.contains(cell); });
  const auto number_count = std::ranges::count_if(distinct, is_formatted_number);
  const auto word_count = std::ssize(distinct) - number_count - std::ranges::count_if(distinct, is_missing);
  const auto is_rating = [](const std::string& cell) { return cell.starts_with('*'); };
  if (number_count + word_count == 0) return std::ranges::count_if(distinct, is_rating) > 1;
  return word_count > number_count || (word_count == number_count && word_count > 1);
}

std::vector<std::string> Table::find_labels(int column, const std::vector<std::string>& known,
                                            bool is_declared) const {
  CellMap<int64_t> counts;
  scan_cells(column, kAllRows, [&](std::string_view cell) {
    const auto found = counts.find(cell);
    ++(found != counts.end() ? found : counts.emplace(cell, 0).first)->second;
    return true;
  });

  // Among labels with the same Unicode normal form, keep the most frequent.
  const DeclaredType::Kind kind = get_declared_type(column).kind;
  const NameIndex known_index(known);
  std::map<std::string, std::pair<int64_t, std::string>> by_normal_form;
  for (const auto& [cell, count] : counts) {
    const bool is_marker = is_missing_label_marker(kind, cell);
    if ((is_marker && !is_ambiguous_marker(cell)) || file_->missing_values.contains(cell) ||
        (is_marker ? std::ranges::contains(known, cell) : known_index.find(cell).has_value()))
      continue;
    auto& most_frequent = by_normal_form[normalize_unicode(cell)];
    most_frequent = std::max(most_frequent, {count, cell});
  }
  auto new_labels = std::ranges::to<std::vector>(by_normal_form | std::views::values | std::views::values);
  if (is_declared) return new_labels;
  std::vector<std::string> all_labels = known;
  all_labels.append_range(new_labels);
  std::erase_if(new_labels, [&](const std::string& label) {
    return is_missing_label_marker(kind, label) &&
           ((label == "NA" && marks_na_as_missing(column)) || !resembles_labels(label, all_labels));
  });
  return new_labels;
}

torch::Tensor Table::encode_labels(int column, const std::vector<std::string>& labels) const {
  const DeclaredType::Kind kind = get_declared_type(column).kind;
  const NameIndex index(labels);
  const auto compute_code = [&](const std::string& cell) -> double {
    if (file_->missing_values.contains(cell)) return std::nan("");
    const std::optional<int> code = index.find(cell);
    if (!is_missing_label_marker(kind, cell)) return code.value_or(-1);
    if (code && (labels[*code] == cell || labels[*code].size() != 2)) return *code;  // NA is not the label Na
    if (cell == "NA" && marks_na_as_missing(column)) return std::nan("");
    return is_ambiguous_marker(cell) && resembles_labels(cell, labels) ? -1 : std::nan("");
  };
  torch::Tensor result = torch::empty({rows_}, torch::kDouble);
  auto* output = result.data_ptr<double>();
  CellMap<double> cache;
  scan_cells(column, kAllRows, [&](std::string_view cell) {
    const auto found = cache.find(cell);
    *output++ =
        (found != cache.end() ? found : cache.emplace(cell, compute_code(std::string(cell))).first)->second;
    return true;
  });
  return result;
}

}  // namespace dgm
