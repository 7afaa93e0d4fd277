#pragma once

#include "api/row_scorer.h"
#include "api/table_rows.h"
#include "dgm/api/logger.h"

namespace dgm::api {

/// Counts occurrences of a condition across chunks, and records the location of the first.
struct OccurrenceCounter {
  int64_t count = 0;
  std::string first_location;

  void add(int64_t increment, const std::function<std::string()>& describe_first) {
    if (count == 0 && increment > 0) first_location = describe_first();
    count += increment;
  }
  /// Counts the true elements of `cells` [rows of `table`, any].
  void add_cells(const Table& table, const torch::Tensor& cells) {
    add(cells.sum().item<int64_t>(), [&] { return table.format_location(find_first_true(cells).first); });
  }
};

/// Warns that `subject` is unreliable in `rows`, whose effective sample size is below `threshold`.
void warn_about_low_sample_size(std::string_view subject, const OccurrenceCounter& rows, double threshold,
                                const Logger& logger);

/// Counts the rows that a command skips or cannot score, chunk by chunk, and logs warnings about them.
struct RowDiagnostics {
  explicit RowDiagnostics(const Logger& output_logger) : logger(&output_logger) {}

  /// Adds `rows` to the total, empty and incomplete row counts.
  void add_rows(const TableRows& rows);

  /// Counts the `rows` that have zero probability under `model`.
  void add_impossible_rows(const TableRows& rows, const TableModel& model);

  /// Counts the complete rows whose `result` [rows, ...] is not finite. Returns whether there are any.
  bool add_failed_rows(const TableRows& rows, const torch::Tensor& result);

  /// Returns the log-density [rows, 1] of `rows` from `scorer`, and updates all counts.
  torch::Tensor add_scores(const TableRows& rows, RowScorer& scorer, BatchExecutor* executor = nullptr);

  /// Returns a message such as "3 rows with missing values (first: data.csv, line 7, column 'mass')".
  std::string describe_incomplete_rows() const;
  std::string describe_impossible_rows() const;

  /// Warns about incomplete rows. Throws if every row is incomplete.
  void warn_about_skipped_rows() const;
  void warn_about_failures() const;

  /// Warns about skipped empty rows, which shift the output of commands that write one row per input row.
  void warn_about_empty_rows() const;

  const Logger* logger;
  std::string source;
  int64_t row_count = 0, empty_row_count = 0;
  OccurrenceCounter incomplete, impossible, failed;
};

}  // namespace dgm::api
