#include "tables/csv/normalized_rows.h"

#include "core/checks.h"
#include "core/text.h"
#include "tables/csv/cells.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

class RowNormalizer {
 public:
  RowNormalizer(const std::string& name, std::string_view text, bool is_last, const Layout& layout)
      : name_(name), text_(text), is_last_(is_last), layout_(layout), dialect_(layout.dialect) {}

  NormalizedRows normalize_text() {
    result_.quote_usage.resize(layout_.get_column_count());
    size_t offset = 0;
    while (offset < text_.size() && (remove_comment(offset) || normalize_record(offset))) {
    }
    result_.source = text_.substr(0, offset);
    if (copied_offset_ > 0)
      result_.rewritten = std::move(output_.append(result_.source.substr(copied_offset_)));
    return std::move(result_);
  }

 private:
  /// Returns the line number of `offset`, which must not decrease between calls.
  int64_t find_line_number(size_t offset) {
    line_ += count_line_ends(text_.substr(line_offset_, offset - line_offset_));
    line_offset_ = offset;
    return line_;
  }

  void replace_range(size_t begin, size_t end, std::string_view replacement) {
    if (text_.substr(begin, end - begin) == replacement) return;
    output_.append(text_.substr(copied_offset_, begin - copied_offset_)).append(replacement);
    copied_offset_ = end;
  }

  bool remove_comment(size_t& offset) {
    if (!has_comment_prefix(text_.substr(offset))) return false;
    size_t next_line = offset;
    const Record record = split_record(text_, next_line, dialect_);
    const bool has_full_width = record.cells.size() == layout_.get_column_count();
    if (has_full_width && is_hash_row(layout_.hash_rows, record.cells.front())) return false;
    result_.comment_lines.push_back(find_line_number(offset));
    if (has_full_width || (record.cells.size() > 1 && is_hash_row(layout_.hash_rows, record.cells.front())))
      result_.row_like_comment_lines.push_back(line_);
    replace_range(std::exchange(offset, next_line), next_line, "");
    return true;
  }

  /// Normalizes the record at `offset` and advances `offset`. Returns false if the record is incomplete.
  bool normalize_record(size_t& offset) {
    const std::pair saved(output_.size(), copied_offset_);
    const size_t record_begin = offset;
    size_t end = offset;
    bool has_quotes = false;
    for (size_t next = offset, column = 0; next != std::string_view::npos; ++column) {
      const Field field = scan_field(text_, next, dialect_);
      if (field.form == Field::Form::kUnclosedQuote) {
        if (is_last_ || field.closing_quote != std::string_view::npos)
          fail(
              "{}, line {}: unterminated quote; close it, or pass --quoting no if quotes in this file are "
              "literal text",
              name_, find_line_number(field.begin));
        output_.resize(saved.first);
        copied_offset_ = saved.second;
        return false;
      }
      has_quotes |= field.form == Field::Form::kQuoted;
      if (dialect_.delimiter == ' ') {
        replace_range(end, field.begin, next == record_begin ? "" : " ");
      } else if (field.form != Field::Form::kUnquoted) {
        replace_range(next, field.begin, "");
      }
      normalize_quotes(field);
      if (column < result_.quote_usage.size()) record_quote_usage(field, result_.quote_usage[column]);
      end = field.end;
      next = find_next_field(text_, field, dialect_);
    }
    const size_t line_end = find_line_end(text_, end);
    replace_range(end, line_end, "");
    if (has_quotes && !layout_.allows_multiline_cells) check_not_merged(record_begin, line_end);
    offset = find_next_line(text_, line_end);
    return true;
  }

  void record_quote_usage(const Field& field, QuoteUsage& usage) const {
    const std::string_view raw = text_.substr(field.begin, field.end - field.begin);
    if (field.form == Field::Form::kQuoted) {
      (raw == "\"NA\"" ? usage.has_quoted_na : usage.has_quoted_cell) = true;
    } else if (!raw.empty() && raw != "NA") {
      usage.has_unquoted_label = true;
    }
  }

  void normalize_quotes(const Field& field) {
    // In a single-column file, pandas writes a missing value as "" to distinguish it from a blank line.
    if (layout_.get_column_count() == 1 && text_.substr(field.begin, field.end - field.begin) == "\"\"")
      return replace_range(field.begin, field.end, "nan");
    if (field.form == Field::Form::kQuoted) replace_range(field.closing_quote + 1, field.end, "");
    if (field.form != Field::Form::kLiteralQuotes) return;
    std::string quoted;
    append_quoted(text_.substr(field.begin, field.end - field.begin), quoted);
    replace_range(field.begin, field.end, quoted);
  }

  /// Throws if unpaired quotes, such as inch marks, merge several rows into the record [`begin`, `end`).
  void check_not_merged(size_t begin, size_t end) {
    const std::string_view record = text_.substr(begin, end - begin);
    if (!record.contains('\n') && !record.contains('\r')) return;
    for (size_t offset = 0; offset < record.size();) {
      const Record line = split_record(record, offset, {dialect_.delimiter, /*quoting=*/false});
      if (line.count_nonempty_cells() > 0 && !resembles_row(line)) return;
    }
    // If there is no numeric column, treat a space after a comma as evidence of multi-line text.
    if (dialect_.delimiter == ',' && record.contains(", ") &&
        !std::ranges::contains(layout_.column_types, CellType::kNumber))
      return;
    const int64_t line = find_line_number(begin);
    fail(
        "{}, lines {} to {}: a quoted cell spans lines that each look like a row; pass --quoting no if they "
        "are separate rows, or --quoting yes if they are one row",
        name_, line, line + count_line_ends(record));
  }

  bool resembles_row(const Record& line) const {
    if (line.cells.size() != layout_.get_column_count()) return false;
    for (const auto& [cell, type] : std::views::zip(line.cells, layout_.column_types)) {
      if (type == CellType::kNumber && !is_missing(cell) && !is_formatted_number(cell) && cell != "\"")
        return false;
    }
    return true;
  }

  const std::string& name_;
  std::string_view text_;
  bool is_last_;
  const Layout& layout_;
  Dialect dialect_;
  NormalizedRows result_;
  std::string output_;
  size_t copied_offset_ = 0;  // the length of the prefix of `text_` already written to `output_`
  size_t line_offset_ = 0;    // the offset whose line number is `line_`
  int64_t line_ = layout_.body_line;
};

}  // namespace

NormalizedRows normalize_rows(const std::string& name, std::string_view text, bool is_last,
                              const Layout& layout) {
  if (!is_last) {
    if (text.ends_with('\r')) text.remove_suffix(1);  // its \n may follow
    text = text.substr(0, text.find_last_of("\r\n") + 1);
  }
  if (layout.dialect.delimiter != ' ' && !text.contains('"') && !text.contains('#')) return {text};
  return RowNormalizer(name, text, is_last, layout).normalize_text();
}

}  // namespace dgm
