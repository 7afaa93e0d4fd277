#pragma once

#include "dgm/tables/table.h"
#include "tables/csv/records.h"
#include "tables/missing_values.h"

namespace dgm {

enum class CellType : std::uint8_t { kMissing, kNumber, kFormattedNumber, kTime, kWord };

/// Selects which full-width lines that start with # are data rows instead of comments.
enum class HashRows : std::uint8_t {
  kNone,
  kWithoutSpace,  ///< Lines such as #ff0000, if the first column is text.
  kAll,
};

/// Returns whether `rule` treats a line that starts with `first_cell` as a data row.
bool is_hash_row(HashRows rule, std::string_view first_cell);

/// The first records of a text, split with one delimiter.
class TextSample {
 public:
  TextSample(std::string_view text, char delimiter, const ReadOptions& options);

  /// Returns the sample for `options.delimiter`, or else for the delimiter with the highest score on `text`.
  static TextSample make_best(std::string_view text, const ReadOptions& options);

  CellType classify(std::string_view cell) const;
  bool is_row(const Record& record) const {
    return record.cells.size() == column_count && !record.is_comment;
  }
  /// Returns whether `column` contains numbers or times.
  bool is_typed(size_t column) const {
    return column_types[column] != CellType::kMissing && column_types[column] != CellType::kWord;
  }

  Dialect dialect;
  std::vector<Record> records;
  size_t column_count = 0;  ///< The most frequent cell count.
  std::vector<CellType> column_types;
  HashRows hash_rows = HashRows::kNone;

 private:
  void infer_column_types();
  void resolve_hash_rows();
  double compute_score() const;

  CustomMissingValues missing_values_;
};

}  // namespace dgm
