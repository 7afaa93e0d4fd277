#pragma once

#include "api/row_diagnostics.h"
#include "queries/model_views.h"

namespace dgm::api {

/// Counts the values of a query that are far outside the range of their columns' training cells.
class ExtrapolationCheck {
 public:
  explicit ExtrapolationCheck(const TableModel& model);

  /// Checks `values` [rows] of the `column` with that index among the features followed by the context.
  void add_values(int64_t column, const torch::Tensor& values);
  /// Checks `values`, which are keyed by such an index.
  void add_values(const std::map<int64_t, double>& values);
  /// Checks every cell of `x` [rows, features] and `context`.
  void add_rows(const torch::Tensor& x, const torch::Tensor& context);
  /// Checks the value of `range` that is nearest to the training cells.
  void add_range(int64_t column, const Interval& range);

  void log_warning(const Logger& logger) const;

 private:
  queries::ModelViews views_;
  std::vector<Column> columns_;
  OccurrenceCounter far_values_;
};

}  // namespace dgm::api
