#include "tables/csv/header.h"

#include <algorithm>

#include "core/checks.h"
#include "core/text.h"
#include "tables/csv/cells.h"
#include "tables/csv/layout.h"
#include "tables/csv/numeric_header.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

/// Finds the header among the headings: the titles, comments, names and units that precede the body.
class HeaderFinder {
 public:
  HeaderFinder(const std::string& source, const TextSample& sample, const ReadOptions& options)
      : source_(source),
        sample_(sample),
        records_(sample.records),
        options_(options),
        has_header_(options.header_rows ? std::optional(*options.header_rows > 0) : options.header) {}

  Header find_header() const {
    const size_t heading_count = count_headings();
    std::optional<size_t> index = has_header_ == false ? std::nullopt : choose_header(heading_count);
    if (!index && has_header_ == true && heading_count < records_.size()) index = heading_count;
    if (!index && heading_count > 0 && !has_header_) check_title(records_[heading_count - 1]);

    Header header{.names = index ? extract_names(records_[*index]) : std::vector<std::string>(),
                  .body_index = index ? *index + 1 : heading_count};
    if (index && options_.header_rows) {
      header.body_index = *index + *options_.header_rows;
    } else if (index) {
      skip_secondary_headers(header);
    }
    report_skipped_lines(index, heading_count, header.warnings);
    return header;
  }

 private:
  /// Counts of a record's cells in typed columns: `values` match the column type and `words` do not.
  struct CellCounts {
    int values = 0, words = 0;
  };

  CellCounts count_cells(const Record& record) const {
    CellCounts counts;
    for (size_t i = 0; i < std::min(sample_.column_count, record.cells.size()); ++i) {
      const CellType type = sample_.is_typed(i) ? sample_.classify(record.cells[i]) : CellType::kMissing;
      if (type != CellType::kMissing)
        ++(type == sample_.column_types[i] || type == CellType::kNumber ? counts.values : counts.words);
    }
    return counts;
  }

  bool is_word(const std::string& cell) const {
    const CellType type = sample_.classify(cell);
    return type != CellType::kMissing && type != CellType::kNumber;
  }
  bool has_word(const Record& record) const {
    return std::ranges::any_of(record.cells, [&](const std::string& cell) { return is_word(cell); });
  }

  /// Returns whether `record` could be a preamble line that a spreadsheet padded to the table's width.
  bool is_sparse(const Record& record) const {
    constexpr int64_t kMaxPreambleCells = 4;
    return record.get_trimmed_width() < sample_.column_count &&
           (record.get_trimmed_width() <= 2 || (record.count_nonempty_cells() <= kMaxPreambleCells &&
                                                2 * record.get_trimmed_width() <= sample_.column_count));
  }

  /// Returns whether the full-width record at `index` contains column names.
  bool contains_names(size_t index, bool is_below_header) const {
    const auto [values, words] = count_cells(records_[index]);
    if (words > 0 && words >= values) return true;
    const HeaderEvidence evidence = assess_numeric_header(sample_, index, is_below_header);
    if (evidence == HeaderEvidence::kAmbiguous && !has_header_)
      fail(
          "{}, line {}: the line may be a numeric header or the first data row; pass --header yes or "
          "--header no",
          source_, records_[index].line);
    return evidence != HeaderEvidence::kNone;
  }

  bool is_heading(size_t index, bool is_below_header) const {
    const Record& record = records_[index];
    if (record.is_comment) return true;
    if (!sample_.is_row(record))
      return has_word(record) &&
             2 * std::ranges::count_if(record.cells, is_number) <= std::ssize(record.cells);
    if (has_header_ == false) return false;
    if (contains_names(index, is_below_header)) return true;
    if (is_below_header || count_cells(record).values > 0) return false;
    // The typed columns give no evidence. A title has one cell, and names do not recur in their columns.
    if (record.count_nonempty_cells() == 1 && sample_.column_count > 1) return is_word(record.cells.front());
    return (index == 0 || sample_.column_count > 1) && has_word(record) &&
           count_recurring_cells(sample_, index, /*words_only=*/false) <= 0;
  }

  size_t count_headings() const {
    // Sparse records that precede the names are a preamble, regardless of their content.
    const auto is_full = [&](const Record& record) { return sample_.is_row(record) && !is_sparse(record); };
    size_t count = std::ranges::find_if(records_, is_full) - records_.begin();
    const auto is_candidate = [&](const Record& record) {
      return has_header_width(record) && count_cells(record).words > 0 && record.count_nonempty_cells() > 2;
    };
    if (count == records_.size() || has_header_ == false ||
        !contains_names(count, std::ranges::any_of(std::span(records_).first(count), is_candidate) ||
                                   is_ragged_header(count)))
      count = 0;
    for (bool is_below_header = false; count < records_.size() && is_heading(count, is_below_header); ++count)
      is_below_header |= has_header_width(records_[count]) &&
                         (records_[count].count_nonempty_cells() > 1 || sample_.column_count == 1);
    return count;
  }

  /// Returns whether the record before `index` is a header whose cell count differs from the rows'.
  bool is_ragged_header(size_t index) const {
    return index > 0 && !records_[index].follows_blank && has_header_width(records_[index - 1]) &&
           !sample_.is_row(records_[index - 1]);
  }

  /// Returns whether `record` has a valid cell count for a header.
  bool has_header_width(const Record& record) const {
    const bool is_title = sample_.column_count > 1 && record.get_trimmed_width() == 1;
    return !record.is_comment && !is_title && record.get_trimmed_width() <= sample_.column_count &&
           record.cells.size() + 1 >= sample_.column_count;
  }

  /// Returns the index of the heading with the most names. Ties go to a heading after an empty row.
  std::optional<size_t> choose_header(size_t heading_count) const {
    std::optional<size_t> best;
    for (size_t i = 0; i < heading_count; ++i) {
      const Record& record = records_[i];
      if (!has_header_width(record)) continue;
      const bool is_adjacent = best && *best + 1 == i && !record.follows_blank && !is_sparse(records_[*best]);
      const auto [values, words] = count_cells(record);
      // Names below group names are the header. A continuation row of the header has an empty first cell.
      if (is_adjacent && (options_.header_rows || (values > 0 && words > 0) ||
                          records_[*best].count_nonempty_cells() + 1 == std::ssize(record.cells) ||
                          (record.cells.front().empty() && !records_[*best].cells.front().empty())))
        continue;
      if (!best || record.count_nonempty_cells() + (record.follows_blank ? 1 : 0) >
                       records_[*best].count_nonempty_cells())
        best = i;
    }
    if (best || heading_count == 0) return best;
    // numpy.savetxt writes its header as a comment, and instruments add a comment of units such as "#m s".
    for (const size_t i : std::views::iota(size_t{0}, heading_count) | std::views::reverse) {
      if (!is_commented_header(records_[i])) break;
      if (best && (records_[i].cells.front().starts_with("# ") || records_[i].cells.front() == "#")) break;
      best = i;
    }
    return best;
  }

  bool is_commented_header(const Record& record) const {
    const size_t name_count =
        record.cells.size() - (record.cells.front() == "#" && sample_.dialect.delimiter == ' ' ? 1 : 0);
    return record.is_comment && sample_.column_count > 1 && name_count == sample_.column_count &&
           2 * std::ranges::count_if(record.cells, is_number) < std::ssize(record.cells);
  }

  /// Returns whether the record at `index`, directly below the header, contains units or survey metadata.
  bool is_secondary_header(size_t index) const {
    const Record& record = records_[index];
    if (!sample_.is_row(record)) return false;
    if (assess_numeric_header(sample_, index, /*is_below_header=*/true) == HeaderEvidence::kStrong)
      return true;
    const std::span later_records = std::span(records_).subspan(index + 1);
    int evidence = 0;
    for (size_t i = 0; i < sample_.column_count; ++i) {
      const std::string& cell = record.cells[i];
      const CellType type = sample_.classify(cell);
      if (type == CellType::kMissing) continue;
      const auto has_same_cell = [&](const Record& row) {
        return sample_.is_row(row) && row.cells[i] == cell;
      };
      if (type != CellType::kWord || cell.starts_with('<') || cell.starts_with('>') ||
          std::ranges::any_of(later_records, has_same_cell))
        return false;
      const bool is_marked =
          cell.starts_with('(') || cell.starts_with('[') || to_lower(cell).ends_with("response");
      // A single word in a numeric column may be a typo, unless it is the row's only cell.
      evidence += is_marked                                                                             ? 2
                  : !sample_.is_typed(i) || std::isdigit(static_cast<unsigned char>(cell.front())) != 0 ? 0
                  : record.count_nonempty_cells() == 1                                                  ? 2
                                                                                                        : 1;
    }
    return evidence >= 2 && !later_records.empty();
  }

  void skip_secondary_headers(Header& header) const {
    constexpr int kMaxHeaderRows = 4;
    for (int count = 1; count < kMaxHeaderRows && header.body_index < records_.size() &&
                        is_secondary_header(header.body_index);
         ++count) {
      header.warnings.push_back(
          fmt::format("{}, line {}: skipped as part of the header; if it is a row, pass --header-rows {}",
                      source_, records_[header.body_index++].line, count));
    }
  }

  void report_skipped_lines(std::optional<size_t> header_index, size_t heading_count,
                            std::vector<std::string>& warnings) const {
    for (size_t i = 0; i < header_index.value_or(heading_count); ++i) {
      const Record& record = records_[i];
      const bool adjoins_header =
          i + 1 == header_index && !records_[i + 1].follows_blank && !record.is_comment;
      const bool resembles_row = record.cells.size() == sample_.column_count && !is_sparse(record) &&
                                 (count_cells(record).values > 0 || adjoins_header);
      if (resembles_row || (!header_index && sample_.is_row(record)))
        warnings.push_back(fmt::format("{}, line {}: skipped as a {}", source_, record.line,
                                       record.is_comment ? "comment" : "title"));
    }
    if (header_index && !has_header_ && std::ranges::all_of(records_[*header_index].cells, is_number))
      warnings.push_back(fmt::format(
          "{}, line {}: these numbers are read as the header; if they are a row, pass --header no", source_,
          records_[*header_index].line));
  }

  std::vector<std::string> extract_names(const Record& header) const {
    std::vector<std::string> names = header.cells;
    if (header.is_comment && names.size() > sample_.column_count) names.erase(names.begin());
    if (header.is_comment)
      names.front() = trim(std::string_view(names.front()).substr(names.front().starts_with('#') ? 1 : 0));
    for (std::string& cell : names) cell = std::string(unescape_formula(cell));
    if (names.size() < sample_.column_count) {
      // One name is missing: either every row has a trailing delimiter, or rows start with R's row labels.
      const auto all_rows_satisfy = [&](const auto& predicate) {
        return std::ranges::all_of(records_,
                                   [&](const Record& row) { return !sample_.is_row(row) || predicate(row); });
      };
      int64_t previous = 0;
      const auto has_row_label = [&](const Record& row) {
        const auto label = parse_number<int64_t>(row.cells.front());
        return label ? std::exchange(previous, *label) < *label : is_word(row.cells.front());
      };
      const auto has_last_cell = [&](const Record& row) {
        return sample_.is_row(row) && !row.cells.back().empty();
      };
      if (const auto first = std::ranges::find_if(records_, has_last_cell); first != records_.end()) {
        if (2 * std::ranges::count_if(records_, has_last_cell) < std::ssize(records_) - 1)
          fail("{}", describe_ragged_row(source_, first->line, sample_.column_count, names.size()));
        if (names.size() + 1 < sample_.column_count || !all_rows_satisfy(has_row_label))
          fail("{}", describe_ragged_row(source_, header.line, names.size(), sample_.column_count));
        names.insert(names.begin(), "");
      }
    }
    names.resize(sample_.column_count);
    return names;
  }

  /// Throws if `title`, which precedes a body without a header, could be a malformed header.
  void check_title(const Record& title) const {
    if (title.is_comment ||
        (sample_.dialect.delimiter == ' ' && 2 * title.get_trimmed_width() < sample_.column_count))
      return;
    if (title.get_trimmed_width() > 1)
      fail("{}; if the line is a title, pass --skip-lines {}",
           describe_ragged_row(source_, title.line, title.get_trimmed_width(), sample_.column_count),
           title.line);
    if (sample_.column_count == 2) {
      fail(
          "{}, line {}: '{}' may be a title, or the name of one column. For one column with decimal commas "
          "pass "
          "--decimal ','; for two columns pass --skip-lines {}",
          source_, title.line, title.cells.front(), title.line);
    }
  }

  const std::string& source_;
  const TextSample& sample_;
  const std::vector<Record>& records_;
  const ReadOptions& options_;
  std::optional<bool> has_header_;
};

}  // namespace

Header find_header(const std::string& source, const TextSample& sample, const ReadOptions& options) {
  return HeaderFinder(source, sample, options).find_header();
}

}  // namespace dgm
