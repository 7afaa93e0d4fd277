#pragma once

#include "queries/predictor.h"

namespace dgm::queries {

/// Finds the cell of each row that is most likely to be an error. Thread-safe.
class RowExplainer {
 public:
  explicit RowExplainer(const ModelViews& views);

  /// Returns [rows, 2] on the CPU: the index of that cell's column, and the cell's median or most probable
  /// category given the rest of the row.
  torch::Tensor explain_rows(const torch::Tensor& x, const torch::Tensor& context) const;

 private:
  const ModelViews* views_;
  std::vector<ColumnPredictor> predictors_;
};

}  // namespace dgm::queries
