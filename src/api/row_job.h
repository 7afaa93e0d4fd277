// Shared implementation of the methods that return one output row per input row.
#pragma once

#include "api/row_diagnostics.h"
#include "dgm/api/fitted_model.h"

namespace dgm::api {

struct RowJob {
  std::function<Selection(const Table&)> select;
  std::function<torch::Tensor(const Dataset&)> compute;
  std::vector<Column> results;
  bool copies_context = false;
  std::optional<Image> image = {};
  /// Called for each chunk with the result of `compute`, and whether its first column has a non-finite value.
  std::function<void(const TableRows&, const torch::Tensor&, bool, RowDiagnostics&)> inspect = {};
  /// Converts the result of `compute` to the cells of `results`. By default they are its first columns.
  std::function<void(const torch::Tensor&, std::vector<Cells>&)> append_results = {};
};

/// Applies `job` to each chunk of `data`, and writes the `options.keep` columns, the results and the context.
std::unique_ptr<Table> run_row_job(const RowJob& job, const DataSource& data, const RowOptions& options,
                                   BatchExecutor executor, const Logger& logger);

/// Runs `job` on the columns of `data` that match the schema of `model`, unless it has its own `select`.
std::unique_ptr<Table> map_model_rows(const TableModel& model, RowJob job, const DataSource& data,
                                      RowOptions options, const Logger& logger, bool allows_missing_features);

}  // namespace dgm::api
