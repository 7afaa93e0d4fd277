#pragma once

#include "dgm/columns/table_model.h"

namespace dgm::queries {

/// Returns the indices [first, end) of the inner model's features that encode `column`.
std::pair<int64_t, int64_t> find_column_features(const TableModel& model, int64_t column);

/// The unnormalized density of one column in each of some rows, given their other cells.
class CellDensity {
 public:
  /// `x` [rows, features] is NaN in `column`. The density is the geometric mean of those of `joint`, which
  /// must score the other NaNs exactly, and of `direct`, which is Predictable. Either may be null. Both are
  /// views of one model.
  CellDensity(const TableModel* joint, const TableModel* direct, int64_t column, const torch::Tensor& x,
              const torch::Tensor& context);

  /// Returns the log-density [count] of `values` [count] in the rows with indices `rows` [count].
  torch::Tensor score_values(const torch::Tensor& rows, const torch::Tensor& values) const;
  bool is_normalized() const { return joint_ == nullptr && !is_in_relation_; }
  const torch::Tensor& get_rows() const { return x_; }

 private:
  torch::Tensor make_rows(const torch::Tensor& rows, const torch::Tensor& values) const;

  const TableModel *joint_, *model_;
  int64_t column_, first_feature_ = 0, end_feature_ = 0;
  bool is_in_relation_;
  torch::Tensor x_, context_, inner_x_, inner_context_;
  Predictable::CellScorer score_directly_;
};

}  // namespace dgm::queries
