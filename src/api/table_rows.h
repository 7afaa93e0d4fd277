#pragma once

// Converts tables to model input rows.

#include "api/batch_executor.h"
#include "dgm/columns/table_model.h"
#include "dgm/tables/column_copier.h"
#include "dgm/train/dataset.h"

namespace dgm::api {

/// Returns the indices of `names` in `table`. Throws UsageError, naming `flag`, for an unknown column.
std::vector<int> find_columns(const Table& table, const std::string& flag,
                              const std::vector<std::string>& names);

/// Returns the indices of `names` in `table`. A headerless table of equal width is matched by position.
std::vector<int> match_columns(const Table& table, const std::vector<std::string>& names);

/// The indices of a table's feature, context and weight columns.
struct Selection {
  std::vector<int> features;
  std::vector<int> context = {};
  std::optional<int> weight = {};

  /// The labels or time format used to parse each feature column, followed by each context column.
  std::vector<Column> column_specs = {};

  /// Whether a row may lack some features. It always needs one of them, its context and its weight.
  bool allows_missing_features = false;

  /// Whether a row may even lack all of them.
  bool allows_empty_rows = false;

  /// The expected image size and scale, for an image model.
  std::optional<Image> image = {};

  /// Returns the feature, context and weight indices, concatenated.
  std::vector<int> get_all_columns() const;

  /// Maps each of `columns` to its entry in `column_specs`, or to null.
  ColumnCopier::ColumnMap find_column_specs(const std::vector<int>& columns) const;

  static Selection match(const Table& table, const Schema& schema);
  static Selection match(const Table& table, const TableModel& model);
};

/// Returns the index of the `requested` weight column, or else of `schema.weight` if `table` has it.
std::optional<int> find_weight_column(const std::optional<std::string>& requested, const Table& table,
                                      const Schema& schema);

/// Returns the row and column of the first true element of `cells`.
std::pair<int64_t, int64_t> find_first_true(const torch::Tensor& cells);

/// The selected columns of a table as tensors, with NaN for missing values. `complete` masks the usable rows.
struct TableRows {
  TableRows(const Table& source, Selection columns);

  const Table& table;
  Selection selection;
  Dataset data;
  torch::Tensor complete;
  int64_t incomplete_count = 0;

  Dataset get_complete_rows() const;

  /// Returns the location of the first missing value in an incomplete row.
  std::string describe_first_missing_value() const;

  /// Applies `function` to batches of complete rows. Returns a CPU tensor with NaN for incomplete rows.
  torch::Tensor map_complete_rows(const std::function<torch::Tensor(const Dataset&)>& function,
                                  BatchExecutor* executor = nullptr) const;

  /// Describes the location and invalid value at the first true element of `cells` [rows, selected columns].
  std::string describe_first_impossible(const torch::Tensor& cells, const std::vector<Column>& columns) const;
};

}  // namespace dgm::api
