// Reads delimited text in chunks of complete rows. The layout is inferred from the first lines.

#include "core/checks.h"
#include "core/text.h"
#include "tables/csv/text_body.h"
#include "tables/number_cells.h"
#include "tables/readers.h"

namespace dgm {
namespace {

/// Returns the index of the first Arrow row whose cell in `column` satisfies `predicate`, or -1.
template <class Predicate>
int64_t find_first_row(const Body& body, size_t column, const Predicate& predicate) {
  int64_t found = -1;
  body.scan_column(column, [&](int64_t index, std::string_view cell) {
    if (predicate(trim(cell))) found = index;
    return found < 0;
  });
  return found;
}

bool is_total_label(std::string_view cell) {
  constexpr std::array<std::string_view, 5> kLabels = {"total", "totals", "total:", "grand total", "sum"};
  return !cell.empty() && std::isalpha(static_cast<unsigned char>(cell.front())) != 0 &&
         std::ranges::contains(kLabels, to_lower(cell));
}

/// Returns whether a cell of row `row_index` equals the sum of the preceding cells in its column, within 1%.
bool has_column_sum(const Body& body, int64_t row_index) {
  for (size_t column = 1; column < body.columns.size(); ++column) {
    double sum = 0;
    bool is_sum = false;
    body.scan_column(column, [&](int64_t index, std::string_view cell) {
      const auto number = parse_formatted_number(cell);
      const double value = number && std::isfinite(number->value) ? number->value : 0;
      is_sum = number && std::abs(value - sum) <= 0.01 * std::abs(sum);
      sum += value;
      return index < row_index;
    });
    if (is_sum) return true;
  }
  return false;
}

class TextChunkReader : public ChunkReader {
 public:
  TextChunkReader(Input& input, const ReadOptions& options, ChunkSize size) : input_(&input) {
    constexpr size_t kBytesPerSkippedLine = 256;
    input.read_as_text(options.encoding);
    const size_t max_bytes = kMaxRowBytes + kBytesPerSkippedLine * options.skip_lines;
    std::string_view head = input.peek(max_bytes);
    if (head.size() == max_bytes) head = head.substr(0, head.find_last_of("\r\n") + 1);
    if (head.empty() && !input.peek(1).empty()) fail_row_too_long();
    input.check_text(head);
    layout_ = find_layout(input.name(), head, options);

    const std::string_view sample = head.substr(layout_.body_offset, 1U << 20U);
    const auto bytes_per_row =
        static_cast<double>(sample.size()) / static_cast<double>(count_line_ends(sample) + 1);
    const double bytes =
        bytes_per_row *
        static_cast<double>(size.get_row_count(static_cast<int64_t>(layout_.get_column_count())));
    // Limit the chunk to 32 bytes per requested cell, in case cells are long.
    chunk_bytes_ = static_cast<size_t>(std::min({bytes, 32 * static_cast<double>(size.cells), 0x1p60})) + 1;
    input.skip(layout_.body_offset);
  }

  bool is_done() const override { return is_done_; }

  DefaultDecimal get_default_decimal() const override { return layout_.default_decimal; }

  std::unique_ptr<Table> read_chunk() override {
    const NormalizedRows text = peek_rows();
    input_->check_text(text.source);
    Body body = parse_body(input_->name(), text, layout_);
    layout_.body_line += is_done_ ? 0 : count_line_ends(text.source);
    input_->skip(text.source.size());
    if (!text.row_like_comment_lines.empty()) {
      layout_.warnings.push_back(
          fmt::format("{}: skipped {} starting with # (first: line {}); to keep a row, quote its first cell",
                      input_->name(), format_count(std::ssize(text.row_like_comment_lines), "line"),
                      text.row_like_comment_lines.front()));
    }
    if (std::ranges::contains(body.is_empty_row, false)) {
      drop_empty_columns(body);
      drop_repeated_headers(body);
      drop_totals(body);
    }
    if (count_rows(body) == 0) return nullptr;
    body.warnings = std::exchange(layout_.warnings, {});
    return make_text_table(input_->name(), layout_, std::move(body));
  }

 private:
  [[noreturn]] void fail_row_too_long() const {
    fail("{}, line {}: the row exceeds the limit of {} MiB, or has an unterminated quote (see --quoting)",
         input_->name(), layout_.body_line, kMaxRowBytes >> 20U);
  }

  NormalizedRows peek_rows() {
    constexpr size_t kMinLastChunkBytes = 4096;  // a totals row must share the last chunk with data rows
    for (const size_t max_bytes : {chunk_bytes_, kMaxRowBytes}) {
      const std::string_view text = input_->peek(max_bytes + kMinLastChunkBytes);
      is_done_ = text.size() < max_bytes + kMinLastChunkBytes;
      NormalizedRows rows =
          normalize_rows(input_->name(), is_done_ ? text : text.substr(0, max_bytes), is_done_, layout_);
      if (is_done_ || !rows.source.empty()) return rows;
    }
    fail_row_too_long();
  }

  /// Drops empty unnamed columns, which spreadsheets often export.
  void drop_empty_columns(Body& body) {
    const auto find_first_nonempty = [&](size_t column) {
      return find_first_row(body, column, [](std::string_view cell) { return !cell.empty(); });
    };
    std::vector<std::string>& names = layout_.names;
    for (size_t column = body.columns.size(); rows_ == 0 && column-- > 0;) {
      const bool is_unnamed =
          names.empty() ? column + 1 + dropped_columns_.size() == body.columns.size() : names[column].empty();
      if (!is_unnamed || find_first_nonempty(column) >= 0) continue;
      dropped_columns_.push_back(column);
      if (!names.empty()) names.erase(names.begin() + static_cast<ptrdiff_t>(column));
    }
    for (const size_t column : dropped_columns_) {
      if (const int64_t index = find_first_nonempty(column); index >= 0)
        fail(
            "{}, line {}: unnamed column {} has a value, but was dropped as empty in the first chunk; name "
            "the column",
            input_->name(), body.find_line_number(index), column + 1);
      body.quote_usage.erase(body.quote_usage.begin() + static_cast<ptrdiff_t>(column));
      body.columns.erase(body.columns.begin() + static_cast<ptrdiff_t>(column));
    }
  }

  /// Drops a final totals row, unless its label also occurs in an earlier row.
  void drop_totals(Body& body) {
    const int64_t first = has_seen_total_ ? -1 : find_first_row(body, 0, is_total_label);
    if (first < 0) return;
    has_seen_total_ = true;
    if (!is_done_ || rows_ + first <= 1 ||
        std::find(body.is_empty_row.begin() + first + 1, body.is_empty_row.end(), false) !=
            body.is_empty_row.end())
      return;
    // "Sum" may abbreviate "summer", so check the values too.
    if (rows_ == 0 &&
        find_first_row(body, 0, [](std::string_view cell) { return to_lower(cell) == "sum"; }) == first &&
        !has_column_sum(body, first))
      return;
    body.is_empty_row[first] = true;
    layout_.warnings.push_back(fmt::format("skipped the last row of {}, which holds totals", input_->name()));
  }

  /// Drops repeated header rows, which occur in concatenated files.
  void drop_repeated_headers(Body& body) {
    // A header of numbers may equal a row.
    if (layout_.names.size() < 2 || std::ranges::all_of(layout_.names, [](const std::string& name) {
          return name.empty() || is_number(name);
        }))
      return;
    std::vector<bool> is_header(body.is_empty_row.size(), true);
    for (size_t column = 0; column < body.columns.size(); ++column) {
      bool has_match = false;
      body.scan_column(column, [&](int64_t index, std::string_view cell) {
        is_header[index] = is_header[index] && trim(cell) == layout_.names[column];
        has_match |= is_header[index];
        return true;
      });
      if (!has_match) return;
    }
    const auto first = std::ranges::find(is_header, true) - is_header.begin();
    layout_.warnings.push_back(fmt::format("{}: skipped {} of the header (first: line {})", input_->name(),
                                           format_count(std::ranges::count(is_header, true), "repetition"),
                                           body.find_line_number(first)));
    for (size_t index = 0; index < is_header.size(); ++index)
      body.is_empty_row[index] = body.is_empty_row[index] || is_header[index];
  }

  /// Returns the number of data rows in `body`, and counts the empty rows that precede a data row.
  int64_t count_rows(Body& body) {
    const int64_t previous_row_count = rows_;
    for (const bool is_empty : body.is_empty_row) {
      if (is_empty) {
        pending_empty_rows_ += rows_ > 0 ? 1 : 0;
      } else {
        ++rows_;
        body.empty_row_count += std::exchange(pending_empty_rows_, 0);
      }
    }
    return rows_ - previous_row_count;
  }

  Input* input_;
  Layout layout_;
  size_t chunk_bytes_ = 0;
  std::vector<size_t> dropped_columns_;  // in descending order
  int64_t rows_ = 0, pending_empty_rows_ = 0;
  bool has_seen_total_ = false, is_done_ = false;
};

}  // namespace

std::unique_ptr<ChunkReader> open_text(Input& input, const ReadOptions& options, ChunkSize size) {
  return std::make_unique<TextChunkReader>(input, options, size);
}

}  // namespace dgm
