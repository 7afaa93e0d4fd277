#pragma once

#include <mutex>

#include "dgm/columns/table_model.h"

namespace dgm::queries {

/// A table model, and the views and samples of it that queries share. Each is built on first use, and is
/// independent of the rows that are queried. Thread-safe.
class ModelViews {
 public:
  explicit ModelViews(const TableModel& model);

  const TableModel& model() const { return *model_; }
  /// Returns the model or its imputer if that is Predictable, and otherwise null.
  const TableModel* get_predictable_view() const;
  /// Returns the model's density without that Predictable part, or null if that leaves nothing.
  const TableModel* get_joint_view() const {
    return get_predictable_view() != nullptr ? complement_.get() : model_;
  }
  /// Returns the model or its imputer if that has Abilities::missing, and otherwise null.
  const TableModel* get_marginalizing_view() const { return marginalizing_; }
  /// Returns a view that supports `complete`.
  const TableModel& get_conditionable_view() const;

  struct Samples {
    torch::Tensor x, context;
  };
  /// Returns a few thousand samples of the model, at random contexts.
  const Samples& get_samples() const;

  /// Returns the model's calibration, or if it has none the column summaries of its samples.
  const Calibration& get_calibration() const;

  /// Returns `x` on the model's device, with NaN for each cell outside its column's support.
  torch::Tensor mask_impossible_cells(const torch::Tensor& x) const;
  /// Returns the indices of the rows of `x` whose `context` is possible.
  torch::Tensor find_possible_rows(const torch::Tensor& x, const torch::Tensor& context) const;

 private:
  const TableModel* model_;
  std::shared_ptr<TableModel> imputer_, complement_;
  const TableModel* marginalizing_;
  mutable std::once_flag has_conditionable_, has_samples_, has_calibration_;
  mutable std::shared_ptr<TableModel> conditionable_;
  mutable Samples samples_;
  mutable Calibration calibration_;
};

}  // namespace dgm::queries
