#pragma once

#include <unordered_set>

#include "api/column_inference.h"
#include "api/row_diagnostics.h"
#include "dgm/api/fit.h"

namespace dgm::api {

/// Infers the role and type of each column of a training table, preserving the column order.
class SchemaInference {
 public:
  /// Determines each column's role and whether it contains text from `first_chunk`.
  SchemaInference(const FitOptions& options, const Table& first_chunk, Recipe initial_recipe);

  /// Returns the usable rows of `chunk`. The first call excludes the columns that have no value.
  Dataset read_chunk(const Table& chunk);

  /// Builds `schema` from `rows`, which are all the usable rows or a uniform sample of them.
  void build_schema(const Dataset& rows);

  /// Adds the exact relations in `rows` to `schema`, once its features and graph are set.
  void add_relations(const Dataset& rows);

  /// Returns a line for each feature, context column and excluded column.
  std::vector<std::string> describe_columns() const;

  /// Returns a line for each excluded column.
  std::vector<std::string> describe_exclusions() const;

  Recipe recipe;
  Schema schema;
  RowDiagnostics diagnostics;

 private:
  Selection make_selection() const;
  void exclude_column(int column, std::string reason);
  void switch_model(const std::string& model, const std::string& reason);
  void infer_column_type(const Table& table, int column);

  /// Excludes the features that have no value in `rows`. Returns whether there were any.
  bool exclude_empty_columns(const TableRows& rows);

  /// Returns a key [rows] for the subject of each row of `chunk`, which is NaN if the cell is missing.
  torch::Tensor read_subject_keys(const Table& chunk) const;

  /// Sets `subjects_` from the keys of `rows`, or else from the numeric features whose values recur together.
  void infer_subjects(const Selection& selected, const Dataset& rows);

  void add_labels(const Table& chunk);
  /// Throws if a column inferred as numeric contains a code, such as 007, in `chunk`.
  void check_no_codes(const Table& chunk) const;
  void add_distinct_values(const Selection& selected, const Dataset& rows);
  bool supports_bernoulli() const;
  Column make_feature(const InferredColumn& inferred, const torch::Tensor& cells, bool is_binary_table) const;

  const FitOptions* options_;
  std::string source_;
  std::vector<std::string> names_, roles_;
  std::map<int, InferredColumn> inferred_columns_;
  std::map<int, std::string> exclusion_reasons_;  // by column index
  std::vector<std::string> notes_;
  std::optional<int> group_column_;
  torch::Tensor subjects_;  // keys for the rows of `build_schema`, or undefined
  bool is_pixel_table_ = false;
  /// The distinct values of each low-cardinality column over all chunks; the sample may omit rare values.
  std::map<int, std::unordered_set<double>> distinct_values_;
};

}  // namespace dgm::api
