#include "api/column_inference.h"

#include <algorithm>
#include <numbers>

#include "api/table_rows.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "tables/missing_values.h"
#include "tables/number_cells.h"
#include "tables/unicode.h"

namespace dgm::api {
namespace {

/// Parses `text` as a number or a multiple of pi, such as -pi or 2pi. Errors start with `option_name`.
double parse_bound(const std::string& option_name, std::string_view text) {
  if (!text.ends_with("pi")) return parse_real(option_name, text);
  text.remove_suffix(text.ends_with("*pi") ? 3 : 2);
  return std::numbers::pi * (text.empty() ? 1 : text == "-" ? -1 : parse_real(option_name, text));
}

InferredColumn parse_declared_type(const std::string& name, const std::string& type) {
  const std::vector<std::string> parts = split_list(to_lower(type), ':');
  const std::string keyword = parts.empty() ? "" : parts.front();
  const bool has_range = keyword == "bounded" || keyword == "periodic";
  const std::vector<std::string> valid_types = {"real",     "integer",       "categorical",   "date",
                                                "positive", "bounded:LO:HI", "periodic:LO:HI"};
  if (has_range && parts.size() != 3)
    fail<UsageError>("--type {}: expected {}:LO:HI, for example {}:0:360", name, keyword, keyword);
  if (!has_range && (parts.size() != 1 || !std::ranges::contains(valid_types, keyword)))
    fail_unknown("--type", type, valid_types);

  InferredColumn inferred{.column = {name},
                          .is_declared = true,
                          .is_declared_real = keyword == "real",
                          .is_date = keyword == "date"};
  if (keyword == "integer") inferred.column.grid.step = 1;
  if (keyword == "positive") inferred.column.range.low = 0;
  if (has_range)
    inferred.column.range = {parse_bound("--type " + name + ": LO", parts[1]),
                             parse_bound("--type " + name + ": HI", parts[2]), keyword == "periodic"};
  inferred.column.check();
  if (keyword == "categorical") inferred.column.type = ColumnType::kCategorical;
  return inferred;
}

torch::Tensor count_labels(const Table& table, int column, const std::vector<std::string>& labels) {
  const torch::Tensor codes = table.encode_labels(column, labels);
  return codes.masked_select(codes >= 0).to(torch::kLong).bincount({}, std::ssize(labels));
}

/// Sets the exclusion reason of `inferred` if `labels` are identifiers or free text, rather than categories.
void detect_identifier(const Table& table, int column, const std::vector<std::string>& labels,
                       InferredColumn& inferred) {
  constexpr int64_t kSmallLabelCount = 20;
  constexpr int64_t kMaxLabelCount = 1000;
  constexpr int64_t kMinFreeTextWords = 4;
  constexpr int64_t kMaxRowsPerSubject = 10;
  const int64_t label_count = std::ssize(labels);
  int64_t word_count = label_count;
  for (const std::string& label : labels) word_count += std::ranges::count(label, ' ');
  const torch::Tensor frequencies = count_labels(table, column, labels);
  const auto row_count = frequencies.sum().item<int64_t>();
  const auto singleton_count = (frequencies == 1).sum().item<int64_t>();
  const auto rare_row_count =
      frequencies.masked_select(frequencies <= kMaxRowsPerSubject).sum().item<int64_t>();

  if (word_count >= kMinFreeTextWords * label_count &&
      singleton_count >= std::max({int64_t{2}, label_count / 4, row_count / 20})) {
    inferred.exclusion_reason = "free text";
  } else if (label_count > kMaxLabelCount ||
             (label_count > kSmallLabelCount && 2 * std::max(label_count, rare_row_count) > row_count) ||
             (label_count == row_count && label_count > kSmallLabelCount / 4)) {
    inferred.exclusion_reason = fmt::format("an identifier, with {} distinct values", label_count);
    if (label_count < row_count) inferred.subject_count = label_count;
  }
}

/// Returns whether over 90% of `labels` are a number followed by the same unit, as in "12.5 kg".
bool have_common_unit(const std::vector<std::string>& labels) {
  const std::string& median_label = labels[labels.size() / 2];
  const std::string unit = median_label.substr(median_label.find_last_of("0123456789") + 1);
  const auto has_unit = [&](std::string_view label) {
    return label.ends_with(unit) && is_number(label.substr(0, label.size() - unit.size()));
  };
  return !unit.empty() && 10 * std::ranges::count_if(labels, has_unit) > 9 * std::ssize(labels);
}

/// Returns the most frequent spelling in `labels` per match key. Short codes (Co, CO) stay distinct.
std::vector<std::string> merge_spellings(const Table& table, int column,
                                         const std::vector<std::string>& labels, const Logger& logger) {
  constexpr size_t kMinWordLength = 3;
  const std::vector<int64_t> frequencies = to_indices(count_labels(table, column, labels));
  std::map<std::string, size_t> most_frequent;
  for (size_t i = 0; i < labels.size(); ++i) {
    size_t& best = most_frequent.emplace(make_match_key(labels[i]), i).first->second;
    if (frequencies[i] > frequencies[best]) best = i;
  }
  std::vector<std::string> merged_labels;
  bool has_warned = false;
  for (const std::string& label : labels) {
    const std::string& canonical = labels[most_frequent.at(make_match_key(label))];
    const bool is_distinct = make_match_key(label).size() < kMinWordLength;
    if (label == canonical || is_distinct) merged_labels.push_back(label);
    if (label != canonical && !std::exchange(has_warned, true))
      logger.warn(fmt::format(
          "column '{}': '{}' and '{}' differ only in letter case, width or a final period, and are treated "
          "as {}",
          table.names()[column], canonical, label, is_distinct ? "two categories" : "one category"));
  }
  return merged_labels;
}

/// Warns if `column` appears to contain spreadsheet serial dates (days since 1900).
void warn_about_serial_dates(const Table& table, int column, const Logger& logger) {
  constexpr int64_t kSampleRows = 1000;
  const std::string& name = table.names()[column];
  if (!to_lower(name).contains("date")) return;
  std::vector<std::string> cells = table.read_text(column, kSampleRows);
  std::erase_if(cells, is_missing);
  const auto is_serial_date = [](const std::string& cell) {
    const double days = parse_number<double>(cell).value_or(0);
    return days >= 10'000 && days < 80'000;  // 1927 to 2119
  };
  if (!cells.empty() && std::ranges::all_of(cells, is_serial_date))
    logger.warn(
        fmt::format("column '{}' may contain spreadsheet serial dates, such as {}, and is read as numeric; "
                    "save it in a date format to read it as dates",
                    name, cells.front()));
}

/// Sets the time format of `inferred` if `column` contains dates, times or durations.
void infer_temporal_type(const Table& table, int column, InferredColumn& inferred) {
  const TimeFormat format = table.infer_time_format(column, inferred.is_date);
  if (inferred.is_date && !is_calendar(format.clock))
    fail("{}: --type {}=date, but the column has no date such as 2020-01-31, 20200131 or 2020-01",
         table.source(), inferred.column.name);
  // A declared numeric type overrides a compact date, and a declared range overrides any date.
  const bool is_declared_number =
      inferred.is_declared && !inferred.is_date && (format.is_compact || inferred.column.is_bounded());
  if (is_declared_number && !is_duration(format.clock)) return;
  inferred.column.clock = format.clock;
  inferred.column.is_compact = format.is_compact;
  if (format.clock == Clock::kTimeOfDay) inferred.column.range = {0, kSecondsPerDay, true};
}

/// Returns whether the first or last word of `name` is "id", as in "ID", "id_user" and "userId".
bool is_key_name(const std::string& name) {
  const auto is_same_word = [](unsigned char a, unsigned char b) {
    const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0 || c >= 0x80; };
    return is_letter(a) && is_letter(b) && !(std::islower(a) != 0 && std::isupper(b) != 0);
  };
  const auto words = std::ranges::to<std::vector<std::string>>(std::views::chunk_by(name, is_same_word));
  return !words.empty() && (to_lower(words.front()) == "id" || to_lower(words.back()) == "id");
}

}  // namespace

std::map<int, InferredColumn> parse_declared_types(const std::map<std::string, std::string>& types,
                                                   const Table& table) {
  std::map<int, InferredColumn> declared_types;
  for (const auto& [name, type] : types) {
    const int column = find_columns(table, "type", {name}).front();
    declared_types[column] = parse_declared_type(table.names()[column], type);
  }
  return declared_types;
}

InferredColumn infer_column(const Table& table, int column, const std::map<int, InferredColumn>& declared,
                            const Logger& logger) {
  InferredColumn inferred =
      declared.contains(column) ? declared.at(column) : InferredColumn{{table.names()[column]}};
  const bool is_categorical = inferred.column.type == ColumnType::kCategorical;
  const DeclaredType type = table.get_declared_type(column);
  if (type.kind == DeclaredType::Kind::kOpaque && !is_categorical) {
    inferred.exclusion_reason =
        type.name == "UUID" ? "an identifier, of type UUID" : "of unsupported type " + type.name;
    return inferred;
  }
  if (!is_categorical) {
    infer_temporal_type(table, column, inferred);
    if (!inferred.is_declared && inferred.column.clock == Clock::kNone)
      warn_about_serial_dates(table, column, logger);
    if (inferred.column.clock != Clock::kNone || inferred.is_declared || !table.is_text_column(column))
      return inferred;
  }

  const std::vector<std::string> labels = table.find_labels(column, {}, inferred.is_declared);
  if (labels.empty() ||
      (type.kind != DeclaredType::Kind::kString && std::ranges::all_of(labels, is_canonical_number)))
    return inferred;
  if (!inferred.is_declared) detect_identifier(table, column, labels, inferred);
  if (!inferred.exclusion_reason.empty() && std::ranges::all_of(labels, is_number))
    inferred.exclusion_reason +=
        fmt::format("; --type '{}=real' reads them as numbers", inferred.column.name);
  if (!inferred.exclusion_reason.empty() && type.kind == DeclaredType::Kind::kNone &&
      have_common_unit(labels)) {
    fail(
        "{0}: column '{1}' contains numbers with a unit, such as '{2:.40}'; remove the unit, or pass --drop "
        "'{1}'",
        table.source(), inferred.column.name, labels[labels.size() / 2]);
  }
  if (!inferred.exclusion_reason.empty()) return inferred;
  inferred.column = Column::make_text(
      inferred.column.name, inferred.is_declared ? labels : merge_spellings(table, column, labels, logger));
  return inferred;
}

void detect_numeric_identifier(const Table& table, int column, InferredColumn& inferred) {
  if (!is_key_name(inferred.column.name)) return;
  const std::vector<std::string> labels = table.find_labels(column);
  const auto is_integer = [](const std::string& label) {
    return parse_number<double>(label).transform([](double x) { return x == std::floor(x); }).value_or(false);
  };
  if (labels.empty() || !std::ranges::all_of(labels, is_integer)) return;
  detect_identifier(table, column, labels, inferred);
  if (!inferred.exclusion_reason.empty())
    inferred.exclusion_reason += fmt::format("; --type '{}=integer' models it", inferred.column.name);
}

}  // namespace dgm::api
