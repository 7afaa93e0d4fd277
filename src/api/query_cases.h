#pragma once

#include "api/table_rows.h"
#include "dgm/api/fitted_model.h"

namespace dgm::api {

/// Returns a generator seeded with `seed`, or with a random seed if it is unset.
at::Generator make_sampling_generator(std::optional<uint64_t> seed);

/// Warns that interventions are unreliable, if the graph of `schema` was learned.
void warn_about_learned_graph(const Schema& schema, const Logger& logger);

/// Warns if importance weights with this Pareto shape and these sample sizes are unreliable.
void warn_about_heavy_weights(std::optional<double> pareto_k, double effective_draws, int64_t draws,
                              const Logger& logger);

/// The queries specified by --given, --given-file and --do: a single case, or one case per row of the file.
class QueryCases {
 public:
  QueryCases(const SampleOptions& options, const TableModel& model, const Logger& logger);

  int64_t count() const { return count_; }

  /// Returns the contexts [count, context], or an undefined tensor for an unconditional model.
  const torch::Tensor& contexts() const { return contexts_; }

  /// Returns the indices of the cases with a complete context. Only these cases are sampled.
  const torch::Tensor& get_usable_cases() const { return usable_cases_; }

  /// Returns the table of --given-file, or null.
  const Table* get_table() const { return table_.get(); }
  /// Returns the --given-file column for `model_column`, an index into the features followed by the context.
  std::optional<int> find_table_column(int64_t model_column) const;

  /// Returns whether any feature has a given value or range. If not, all cases have the same query.
  bool has_evidence() const { return !evidence_.empty() || !ranges_.empty(); }
  /// Returns the view of `model` that samples these cases.
  std::shared_ptr<TableModel> select_view(const std::shared_ptr<TableModel>& model) const;
  Query get_query(int64_t index) const;

  /// Clears the cells of `mask` [rows, features] that the query of each row in `case_indices` [rows] sets.
  void clear_query_cells(const torch::Tensor& mask, const torch::Tensor& case_indices) const;
  /// Returns a key that identifies the case at `index`: its context and its evidence.
  std::vector<double> get_case_key(int64_t index) const;

 private:
  void read_given_file(const SampleOptions& options, const TableModel& model, const Logger& logger,
                       std::map<int64_t, torch::Tensor>& given);

  void warn_about_extrapolation(const TableModel& model, const std::map<int64_t, torch::Tensor>& given,
                                const Logger& logger) const;

  int64_t count_ = 1;
  std::unique_ptr<Table> table_;
  std::map<int64_t, int> table_columns_;
  torch::Tensor contexts_, usable_cases_;
  std::map<int64_t, torch::Tensor> evidence_;  // [count] per given feature; NaN if missing
  std::map<int64_t, double> intervened_;
  std::map<int64_t, Interval> ranges_;
};

}  // namespace dgm::api
