#pragma once

#include "queries/column_integrator.h"
#include "queries/model_views.h"

namespace dgm::queries {

/// Computes the distribution of one column given the other cells of each row. A missing or impossible cell is
/// marginalized. Thread-safe.
class ColumnPredictor {
 public:
  ColumnPredictor(const ModelViews& views, int64_t column);

  /// Receives the distribution in `row`, and the effective sample size behind it, which is infinite without
  /// sampling. A later call supersedes an earlier one for the same row.
  using Visitor = std::function<void(int64_t row, const CellDistribution&, double effective_draws)>;

  /// Calls `visit` for each row of `x` [rows, features] whose `context` is possible. Ignores the column's own
  /// cells.
  void predict(const torch::Tensor& x, const torch::Tensor& context, const Visitor& visit) const;

  /// Returns the log-density [rows] of the column's cell given the rest of its row, on the CPU. It is NaN for
  /// a missing cell, or if the rest determines the cell and agrees with it. If they disagree, it is the log
  /// of the ratio to the corrected row's density.
  torch::Tensor score_cells(const torch::Tensor& x, const torch::Tensor& context) const;

 private:
  /// Rows that one method serves, by index. Without `joint` or `direct`, they need sampling.
  struct Route {
    torch::Tensor rows;
    const TableModel *joint = nullptr, *direct = nullptr;
  };
  /// The inputs without the column's cells, and the method for each row.
  struct Plan {
    torch::Tensor x, context;
    torch::Tensor determined_rows, determined_values;
    std::vector<Route> routes;
  };

  Plan make_plan(const torch::Tensor& x, const torch::Tensor& context) const;
  /// Calls `visit` with each block of the rows of `route`, and their density.
  void for_each_block(const Plan& plan, const Route& route,
                      const std::function<void(const torch::Tensor& rows, const CellDensity&)>& visit) const;
  void predict_by_sampling(const Plan& plan, const torch::Tensor& rows, const Visitor& visit) const;

  const ModelViews* views_;
  int64_t column_;
  ColumnIntegrator integrator_;
};

}  // namespace dgm::queries
