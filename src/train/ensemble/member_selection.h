#pragma once

#include "dgm/core/model.h"
#include "dgm/train/dataset.h"

namespace dgm {

/// The models that a mixture keeps, by index, and its validation loss.
struct MemberSelection {
  std::vector<int64_t> indices;
  torch::Tensor weights;
  double loss;
};

/// Selects among the models with validation `scores` [rows, models], and drops each one whose weight would be
/// below `min_weight`. `row_weights` sum to 1.
MemberSelection select_members(const torch::Tensor& scores, const torch::Tensor& row_weights,
                               double min_weight);

/// Hides some observed cells of `rows`, and returns the squared errors [rows, features] of their means under
/// `imputer`, with categories one-hot encoded. Every call hides the same cells.
torch::Tensor measure_imputation_errors(const Model& imputer, const Dataset& rows);

/// Returns the z-score of the gain of `errors` over `baseline_errors`, both from `measure_imputation_errors`.
double compute_gain_z_score(const torch::Tensor& baseline_errors, const torch::Tensor& errors);

}  // namespace dgm
