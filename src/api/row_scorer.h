#pragma once

#include <mutex>

#include "core/tensors.h"
#include "dgm/columns/table_model.h"

namespace dgm::api {

/// Scores the observed cells of rows, batch by batch. Thread-safe.
class RowScorer {
 public:
  explicit RowScorer(const TableModel& model) : model_(&model) {}

  /// Returns the log-density [rows, 1] of the cells of `x` [rows, features] that are not NaN.
  torch::Tensor score_rows(const torch::Tensor& x, const torch::Tensor& context) {
    // Without a context, all batches share one proposal for the missing values.
    if (context.defined() || !contains_nan(x))
      return model_->compute_observed_log_prob(x, context).unsqueeze(1);
    std::call_once(has_view_, [this] { view_ = model_->conditionable(); });
    return view_->compute_observed_log_prob(x).unsqueeze(1);
  }

  const TableModel& model() const { return *model_; }

 private:
  const TableModel* model_;
  std::once_flag has_view_;
  std::shared_ptr<TableModel> view_;
};

}  // namespace dgm::api
