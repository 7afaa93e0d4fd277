#include "tables/csv/text_sample.h"

#include <algorithm>
#include <map>

#include "tables/number_cells.h"
#include "tables/times.h"

namespace dgm {

bool is_hash_row(HashRows rule, std::string_view first_cell) {
  const bool is_comment_like = first_cell.starts_with("# ") || first_cell.starts_with("##");
  return rule == HashRows::kAll || (rule == HashRows::kWithoutSpace && !is_comment_like);
}

TextSample::TextSample(std::string_view text, char delimiter, const ReadOptions& options)
    : dialect{delimiter, options.quoting.value_or(true)}, missing_values_(options.missing_values) {
  constexpr size_t kSampledRecords = 200;
  records = read_first_records(text, dialect, options.skip_lines + 1, kSampledRecords);
  std::map<size_t, int> counts;
  std::pair<int, size_t> mode;
  for (const Record& record : records) {
    if (!record.is_comment) mode = std::max(mode, {++counts[record.cells.size()], record.cells.size()});
  }
  column_count = mode.second;
}

TextSample TextSample::make_best(std::string_view text, const ReadOptions& options) {
  TextSample best(text, options.delimiter.value_or(options.decimal == ',' ? ';' : ','), options);
  if (!options.delimiter) {
    double best_score = best.compute_score();
    for (const char delimiter : {',', ';', '\t', '|', ' '}) {
      if (delimiter == best.dialect.delimiter) continue;
      TextSample other(text, delimiter, options);
      // With decimal commas, a comma can be the delimiter only if cells are quoted.
      if (other.column_count <= 1 || (delimiter == ',' && !text.contains('"'))) continue;
      if (const double score = other.compute_score(); score > best_score) {
        best = std::move(other);
        best_score = score;
      }
    }
  }
  if (best.column_count == 0) return best;
  best.infer_column_types();
  best.resolve_hash_rows();
  return best;
}

CellType TextSample::classify(std::string_view cell) const {
  if (is_missing(cell) || missing_values_.contains(cell)) return CellType::kMissing;
  if (is_number(cell)) return CellType::kNumber;
  if (is_formatted_number(cell)) return CellType::kFormattedNumber;
  return parse_time_any_order(cell) ? CellType::kTime : CellType::kWord;
}

// The correct delimiter yields rows of equal length and cells that each parse as one number.
double TextSample::compute_score() const {
  double record_count = 0;
  double row_count = 0;
  double number_count = 0;
  for (const Record& record : records) {
    record_count += record.is_comment ? 0 : 1;
    if (!is_row(record)) continue;
    ++row_count;
    number_count += static_cast<double>(std::ranges::count_if(record.cells, is_formatted_number));
  }
  if (row_count == 0) return 0;
  const double numeric_fraction = number_count / row_count / static_cast<double>(column_count);
  const bool splits_free_text = dialect.delimiter == ' ' && numeric_fraction < 0.25;
  // A header has no decimal commas, so only the correct delimiter splits it.
  const bool splits_header = column_count > 1 && dialect.delimiter != ' ' &&
                             is_row(*std::ranges::find(records, false, &Record::is_comment));
  return row_count / record_count + numeric_fraction + (splits_header ? 0.4 : 0) +
         (column_count > 1 && !splits_free_text ? 0.5 : 0) - (dialect.delimiter == ' ' ? 0.1 : 0);
}

void TextSample::infer_column_types() {
  constexpr size_t kMinRecordsForVote = 10;
  std::vector<std::array<int, 5>> counts(column_count);
  for (const Record& record : records) {
    // In a short file, headings could outnumber data rows, so the last row gets a larger weight.
    const int weight =
        records.size() < kMinRecordsForVote && &record == &records.back() ? kMinRecordsForVote : 1;
    for (size_t i = 0; is_row(record) && i < column_count; ++i) {
      const CellType type = classify(record.cells[i]);
      if (type != CellType::kMissing)
        counts[i][std::to_underlying(type)] += type == CellType::kWord ? 1 : weight;
    }
  }
  column_types.clear();
  for (const auto& count : counts) {
    // Ties go to the later CellType.
    const auto last_maximum = std::ranges::max_element(count | std::views::reverse).base() - 1;
    column_types.push_back(*last_maximum == 0 ? CellType::kMissing
                                              : static_cast<CellType>(last_maximum - count.begin()));
  }
}

void TextSample::resolve_hash_rows() {
  const std::ranges::subrange body(
      std::ranges::find_if(records, [&](const Record& record) { return is_row(record); }), records.end());
  const auto is_candidate = [&](const Record& record) {
    return record.is_comment && record.cells.size() == column_count;
  };
  const auto row_count = std::ranges::count_if(body, [&](const Record& record) { return is_row(record); });
  const auto candidate_count = std::ranges::count_if(body, is_candidate);
  const bool are_common =
      candidate_count > row_count || (candidate_count > 4 && 4 * candidate_count > row_count);
  hash_rows = is_typed(0) ? HashRows::kNone : are_common ? HashRows::kAll : HashRows::kWithoutSpace;
  bool has_changed = false;
  for (Record& record : body) {
    if (!is_candidate(record) || !is_hash_row(hash_rows, record.cells.front())) continue;
    record.is_comment = false;
    has_changed = true;
  }
  if (has_changed) infer_column_types();
}

}  // namespace dgm
