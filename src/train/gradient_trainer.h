#pragma once

#include "dgm/train/train.h"
#include "train/data/preprocessed_dataset.h"
#include "train/gradient_descent.h"

namespace dgm {

/// The epochs of Trainer::refine_member, as a fraction of those that the first fit needed.
constexpr double kRefinementFraction = 0.25;

/// Returns the default batch size for `row_count` rows.
int64_t choose_batch_size(int64_t row_count);

/// Returns the epochs of Trainer::refine_member after `first_fit`.
int64_t count_refinement_epochs(const Progress& first_fit);

/// Returns the gradient descent schedule of `model` on `rows`, with defaults for unset `options`.
Schedule make_schedule(const Model& model, const PreprocessedDataset& rows, const TrainOptions& options);

}  // namespace dgm
