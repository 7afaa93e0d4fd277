#pragma once

#include <torch/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "dgm/columns/schema.h"
#include "dgm/core/error.h"

namespace arrow {
class Array;
class Schema;
class Table;
}  // namespace arrow

namespace dgm {

/// Looks up names in a list, with fallbacks for inexact matches.
class NameIndex {
 public:
  explicit NameIndex(const std::vector<std::string>& names = {});

  /// Returns the index of `name`: an exact match, else a match after Unicode normalization, else a unique
  /// match that ignores letter case, character width and a trailing period.
  std::optional<int> find(const std::string& name) const;

 private:
  std::unordered_map<std::string, int> exact_;
  std::unordered_map<std::string, std::optional<int>> by_match_key_;
};

/// Thrown when a cell of `column` cannot be parsed as the column's type.
class CellTypeError : public Error {
 public:
  CellTypeError(const std::string& message, int column_index) : Error(message), column(column_index) {}

  int column;
};

/// The type that a file declares for a column.
struct DeclaredType {
  enum class Kind : std::uint8_t {
    kNone,     ///< Delimited text, which is untyped.
    kNumber,   ///< A float, an integer or a decimal.
    kElement,  ///< A number in an array file; never inferred as a date.
    kString,   ///< A string or a boolean.
    kTime,     ///< A date, a time or a duration.
    kOpaque,   ///< A UUID or a nested type, which can be copied but not modelled.
  };

  Kind kind = Kind::kNone;
  std::string name = {};
  Clock duration_unit = Clock::kNone;
  bool is_wide_integer = false;  ///< Whether values may exceed float64's exact integer range.
};

/// The text format of a column of dates or times.
struct TimeFormat {
  Clock clock = Clock::kNone;
  bool is_compact = false;
};

/// One column of a table, unconverted.
struct SourceColumn {
  std::shared_ptr<arrow::Array> values;
  /// The file's schema, in which the column is field `index`. Null for delimited text, whose `values` are the
  /// raw cell strings.
  std::shared_ptr<arrow::Schema> schema = {};
  int index = 0;
};

/// Named columns read from a file. Cells are parsed on demand, so unused columns may contain any value.
class Table {
 public:
  /// The name given to an unnamed first column, which pandas and R write for row labels.
  static constexpr std::string_view kIndexName = "(index)";

  static constexpr int64_t kAllRows = INT64_MAX;

  virtual ~Table() = default;

  /// The file name used in messages.
  const std::string& source() const { return source_; }

  /// The column names; x0, x1, ... if the file has no header.
  const std::vector<std::string>& names() const { return names_; }
  /// The column names, with index columns named as in the file instead of kIndexName.
  const std::vector<std::string>& header() const { return header_; }
  bool has_header() const { return has_header_; }
  int64_t rows() const { return rows_; }

  /// Returns the index of the column `name`, as matched by NameIndex.
  std::optional<int> find(const std::string& name) const { return index_.find(name); }

  /// Returns whether `column` contains row labels: it is a leading unnamed column or a pandas index.
  virtual bool is_index(int column) const { return names_[column] != header_[column]; }

  /// Returns the type that the file declares for `column`.
  virtual DeclaredType get_declared_type(int column) const = 0;

  /// Returns {height, width, channels} for an array of images, and an empty vector otherwise.
  virtual std::vector<int64_t> image_shape() const { return {}; }

  /// Returns the error message for the unknown column `name`, with the closest match.
  std::string describe_missing_column(const std::string& name) const;

  /// Returns `columns` as float64 [rows, columns.size()], with NaN for missing values. Throws at the first
  /// non-numeric or infinite cell.
  torch::Tensor read_numbers(const std::vector<int>& columns) const;

  /// Formats `value` with the decimal mark and unit that `read_numbers` detected in `column`.
  std::string format_number(int column, double value) const;

  /// Returns the first `max_rows` cells of `column` as trimmed text.
  std::vector<std::string> read_text(int column, int64_t max_rows = kAllRows) const;

  using CellVisitor = std::function<bool(std::string_view)>;
  /// Calls `visit` on the first `max_rows` trimmed cells of `column`, until it returns false.
  virtual void scan_cells(int column, int64_t max_rows, const CellVisitor& visit) const = 0;

  /// Returns `column` without conversion.
  virtual SourceColumn get_source_column(int column) const = 0;

  /// The number of empty rows skipped between data rows. They are excluded from `rows()`.
  virtual int64_t empty_row_count() const { return 0; }

  /// Returns warnings about skipped lines that resemble rows, such as a totals row.
  virtual std::vector<std::string> get_warnings() const { return {}; }

  /// Returns whether `column` contains labels: it has a string type, unless for numbers and missing-value
  /// markers; codes (see `find_identifier_row`); or more distinct non-numeric than numeric values. Otherwise
  /// `read_numbers` reports any non-numeric cell.
  bool is_text_column(int column) const;

  /// Returns the first row of the integer `column` that contains a code: an integer that has leading zeros or
  /// is not exact in float64.
  std::optional<int64_t> find_identifier_row(int column) const;

  /// Returns the sorted distinct labels of `column` that are not in `known`. With `is_declared` (the user
  /// declared the column categorical), NA and runs of asterisks are labels instead of missing values.
  std::vector<std::string> find_labels(int column, const std::vector<std::string>& known = {},
                                       bool is_declared = false) const;

  /// Returns float64 [rows]: the index in `labels` of each cell of `column`, as matched by NameIndex. Missing
  /// values are NaN and unknown labels are -1.
  torch::Tensor encode_labels(int column, const std::vector<std::string>& labels) const;

  /// Returns the time format of `column` if most of its first cells are dates or times, else Clock::kNone.
  /// With `is_declared` (the user declared it a date column), one such cell suffices.
  TimeFormat infer_time_format(int column, bool is_declared = false) const;
  /// Returns `column` as float64 [rows] in the units of `clock`, with NaN for missing values. Throws if a
  /// cell cannot be parsed or the day/month order is ambiguous.
  torch::Tensor read_times(int column, Clock clock) const;

  /// Returns a copy of this table that also treats `missing_values` as missing.
  std::unique_ptr<Table> add_missing_values(const std::vector<std::string>& missing_values) const;

  /// Returns false if this table is one of several chunks from a TableReader.
  bool is_whole_file() const;

  /// Returns false if this table is one of several chunks of a pipe or an in-memory table.
  bool supports_rescan() const;

  /// Calls `visit` on each chunk of this table's file, in order, until it returns false. Returns false
  /// without visiting if `supports_rescan()` is false.
  bool for_each_chunk(const std::function<bool(const Table&)>& visit) const;

  /// Formats the location of `row` or of a cell: "data.csv, line 7" or "data.csv, line 7, column 'mass'".
  std::string format_location(int64_t row) const { return source_ + ", " + format_row_location(row); }
  std::string format_location(int64_t row, int column) const {
    return format_location(row) + ", column '" + names_[column] + "'";
  }
  /// Returns the error message for `cell` at (`row`, `column`), with the `expected` type and relevant flags.
  std::string describe_unreadable_cell(int64_t row, int column, std::string_view cell,
                                       std::string_view expected) const;

 protected:
  struct File;

  /// `names` is empty for a file without a header.
  Table(std::string source, std::vector<std::string> names, int64_t columns, int64_t rows);

  virtual std::unique_ptr<Table> clone() const = 0;
  /// Returns whether the file's quoting marks NA in `column` as a missing value rather than a label.
  virtual bool marks_na_as_missing(int /*column*/) const { return false; }
  /// Returns `columns` as float64 [rows, columns.size()], before custom missing values are masked.
  virtual torch::Tensor read_unmasked_numbers(const std::vector<int>& columns) const = 0;
  /// Parses the text cells of `column` into `values` [rows].
  void parse_numbers(int column, double* values) const;
  /// Formats the position of `row` in the file, such as "row 7".
  virtual std::string format_row_location(int64_t row) const {
    return "row " + std::to_string(first_row_ + row + 1);
  }

 private:
  friend class TableReader;

  /// Returns whether dates in `column` are day-first, or nullopt if every cell is ambiguous.
  std::optional<bool> infer_date_order(int column, Clock clock) const;

  /// Returns the first non-missing cells of `column`.
  std::vector<std::string> sample_first_cells(int column) const;

  std::string source_;
  std::shared_ptr<File> file_;
  int64_t first_row_ = 0;
  std::vector<std::string> names_, header_;
  bool has_header_;
  int64_t rows_;
  NameIndex index_;
};

/// Parsing options. Unset options are inferred from the file.
struct ReadOptions {
  std::optional<char> delimiter = {};  ///< A space matches any run of spaces and tabs.
  std::optional<char> decimal = {};    ///< Decimal mark for columns where it is ambiguous.
  std::optional<bool> header = {};
  int64_t skip_lines = 0;
  std::string encoding = {};                ///< An iconv encoding name; empty for UTF-8.
  std::optional<bool> day_first = {};       ///< Field order of ambiguous dates such as 03/04/2020.
  std::optional<int64_t> header_rows = {};  ///< Number of header rows, including rows of units.
  std::optional<bool> quoting = {};         ///< Whether double quotes may enclose a cell.
  /// Additional strings and numbers that denote a missing value in any column.
  std::vector<std::string> missing_values = {};
};

/// Reads all of `source`: delimited text (optionally gzipped), Parquet, a directory of Parquet files,
/// Feather, a .npy or IDX array, "-" for standard input, or "demo:NAME".
std::unique_ptr<Table> read_table(const std::string& source, const ReadOptions& options = {});

/// Wraps the Arrow table `columns` without copying. It must have at least one row.
std::unique_ptr<Table> make_table(std::shared_ptr<arrow::Table> columns);

/// Returns a table of `values` [rows, names.size()], in which NaN is a missing value.
std::unique_ptr<Table> make_table(const std::vector<std::string>& names, const torch::Tensor& values);

}  // namespace dgm
