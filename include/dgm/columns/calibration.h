#pragma once

#include <vector>

namespace dgm {

/// The distribution of a numeric column's training cells, without its few most extreme ones.
struct ColumnSummary {
  double mean = 0, stddev = 0;  ///< Both are 0 for a column that is not real.
  double low = 0, high = 0;     ///< Rounded outward.
  double spread = 1;  ///< The factor by which held-out cells are more spread out than their predictions.
};

/// The statistics of a table that p-values, multiple imputation and warnings about extrapolation need.
struct Calibration {
  double subject_count = 0;            ///< The number of independent training rows, or 0 if unknown.
  std::vector<ColumnSummary> columns;  ///< The features, followed by the context.

  /// Ascending outlier scores of rows that the model was not trained on, and the log of the fraction of such
  /// rows that score no higher. Both are empty if no row was held out.
  std::vector<double> scores, log_p_values;
  double tail_scale = 1;  ///< The scale of the Pareto tail below the first of `scores`.
};

}  // namespace dgm
