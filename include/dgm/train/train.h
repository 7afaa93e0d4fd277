#pragma once

#include <optional>

#include "dgm/core/model.h"
#include "dgm/train/callbacks.h"
#include "dgm/train/checkpoint.h"
#include "dgm/train/row_store.h"

namespace dgm {

/// Returns the value [rows] that training maximizes for each row of a `batch`. The trainer applies the rows'
/// weights. For a TableModel, `model` is the inner model and the batch holds its features.
using Objective =
    std::function<torch::Tensor(const Model& model, const Dataset& batch, const TrainingStep& step)>;

/// The options of `train`. Unset values are derived from the row count; docs/training.md gives the rules.
struct TrainOptions {
  std::optional<int64_t> epochs = {};
  std::optional<int64_t> batch_size = {};
  double learning_rate = 5e-3;
  std::optional<double> weight_decay = {};
  double clip_norm = 5;

  /// Epochs without a better validation loss before the run stops.
  std::optional<int64_t> patience = {};
  std::optional<double> max_seconds = {};

  /// Validation rows, or else the fraction of rows to hold out. With fraction 0, exactly `epochs` epochs run.
  Dataset valid = {};
  std::optional<double> valid_fraction = {};

  /// Seeds the split and the batches. Equal seeds, initial weights and thread counts give equal results.
  uint64_t seed = 0;

  Callbacks callbacks = {};

  /// Written about once a second, at a cost below 2% of the run time.
  std::shared_ptr<Checkpoint> checkpoint = {};

  /// The processes of a distributed run.
  ProcessGroup team = {};

  /// Replaces Model::training_score in training and validation, for a model that trains by gradients.
  Objective objective = {};

  /// Throws UsageError for a value out of range.
  void check() const;
};

/// Fits `model` to `data` by maximum likelihood on the model's device, and restores the best weights.
Progress train(Model& model, const Dataset& data, const TrainOptions& options = {});

/// Fits `model` to the rows of `store`, whose in-memory sample provides initialization and validation rows.
Progress train(Model& model, RowStore& store, const TrainOptions& options = {});

}  // namespace dgm
