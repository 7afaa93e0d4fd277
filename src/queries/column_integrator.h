#pragma once

#include "queries/cell_density.h"
#include "queries/copula_regression.h"
#include "queries/quadrature.h"

namespace dgm::queries {

/// Normalizes the CellDensity of a column: by a sum over its categories or point masses, and by quadrature
/// over its real values.
class ColumnIntegrator {
 public:
  /// `column` has `index` in the model's `samples` [count, features], which determine the first nodes.
  ColumnIntegrator(Column column, const torch::Tensor& samples, int64_t index);

  /// Returns the distribution in each row of `density`.
  std::vector<CellDistribution> integrate(const CellDensity& density) const;

 private:
  /// Maps the quadrature's variable to the column's units. Its tails grow exponentially.
  double to_value(double u) const { return center_ + scale_ * std::sinh(u); }
  double from_value(double value) const { return std::asinh((value - center_) / scale_); }

  /// Returns at least three distinct nodes near the column's `quantiles`.
  std::vector<double> select_first_nodes(std::span<const double> quantiles) const;
  std::vector<AdaptiveQuadrature> run_quadratures(const CellDensity& density) const;

  Column column_;
  double center_ = 0, scale_ = 1;
  Interval support_;  // in the column's units
  Interval domain_;   // of the quadrature's variable
  std::optional<CopulaRegression> regression_;
};

}  // namespace dgm::queries
