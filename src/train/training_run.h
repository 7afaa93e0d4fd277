#pragma once

#include "dgm/train/trainer.h"
#include "train/checkpoint/checkpoint_manager.h"
#include "train/data/preprocessed_dataset.h"

namespace dgm {

/// The rows and the state of one call of `train`, which its Trainer reads.
class TrainingRun {
 public:
  /// `table_model` is `model` if that is a TableModel, and otherwise null. `store` may be null.
  TrainingRun(Model& model, TableModel* table_model, const Dataset& data, const RowStore* store,
              const TrainOptions& train_options);

  /// Moves validation rows from `training_rows` to `validation_rows`, unless the user gave some.
  void split_validation_rows();
  /// Returns whether the user set `valid` or `valid_fraction`. Validation rows are then never trained on.
  bool has_explicit_validation() const { return options.valid_fraction || options.valid.x.defined(); }

  /// Completes `validation_rows`, and gives the other rows a MissingValueSampler if they need one. For a
  /// model without Abilities::missing, call it after `split_validation_rows`.
  void require_complete_rows();

  /// Trains the model of which cells are missing, if `table` has one. Call it after `fitted` is trained.
  void fit_missingness_model();

  /// Calibrates `table`, if it is set, on the validation rows. Call it after `fitted` is trained, but before
  /// it learns from those rows.
  void calibrate_on_validation_rows();
  /// Calls `refine`, which trains the calibrated model further, and corrects the calibration of the
  /// prediction intervals for that.
  void refine_and_recalibrate(const std::function<void()>& refine);
  /// Calibrates `table` if nothing has yet. `trainer` has fitted it, with `result`.
  void complete_calibration(const Trainer& trainer, const Progress& result);

  Stage get_stage() const { return Stage(checkpoint_manager_.get()); }
  void write_checkpoint() const;

  TableModel* const table;
  Model& fitted;  ///< The inner model of `table`, or the model itself.
  const TrainOptions& options;
  const at::Generator generator;
  PreprocessedDataset all_rows, training_rows;
  Dataset validation_rows;
  Dataset observed_validation_rows;  ///< `validation_rows` with their missing values.

 private:
  /// Returns the calibration of `table`, without its p-values.
  Calibration summarize_rows() const;

  Dataset data_, raw_validation_rows_;
  std::unique_ptr<CheckpointManager> checkpoint_manager_;
};

/// One stage of training a member of an ensemble.
struct MemberRun {
  const PreprocessedDataset& rows;
  Dataset validation_rows;  ///< Already converted by `adapt_rows`. May be empty.
  TrainOptions options;
  at::Generator generator;
  Stage stage;
  /// Converts a subset of `rows` to the member's input features.
  std::function<Dataset(const Dataset&)> adapt_rows;
  double budget =
      HUGE_VAL;  ///< The arithmetic cost allowed to a method that `options.epochs` does not bound.
};

}  // namespace dgm
