#pragma once

#include "api/table_rows.h"
#include "dgm/api/fitted_model.h"

namespace dgm::api {

/// Returns new cells [rows, features or features + context] for `rows`, with NaN for each cell that stays.
using CellRewriter = std::function<torch::Tensor(const TableRows& rows)>;

/// Copies all columns of `data` to `out`, as in RowOptions, with the cells that `rewrite` replaces.
std::unique_ptr<Table> rewrite_table(const TableModel& model, const DataSource& data,
                                     const std::optional<std::string>& out, const ReadOptions& read_options,
                                     const Logger& logger, const CellRewriter& rewrite);

}  // namespace dgm::api
