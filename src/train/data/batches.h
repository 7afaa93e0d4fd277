#pragma once

#include "train/checkpoint/checkpoint_manager.h"
#include "train/data/preprocessed_dataset.h"

namespace dgm {

/// This rank's shard of a step's batch, and the generator of the step's noise.
struct Batch {
  Dataset rows;
  Generator generator = {};
  int64_t rows_before = 0, rows_after = 0;
  bool is_complete = false;  ///< Whether the rows are known to contain no NaN.
};

/// Shuffles the rows each epoch, one window at a time, and splits them into batches whose sizes differ by at
/// most one. A batch depends only on the seed and the step, and on the imputed values that `serialize` saves.
class BatchLoader {
 public:
  /// Normalizes the weights of `rows` to a mean of 1. Missing values that `model` cannot marginalise are
  /// drawn from it.
  BatchLoader(const PreprocessedDataset& rows, const Model& model, int64_t epoch_steps, uint64_t seed,
              const ProcessGroup& group)
      : source_(&rows), model_(&model), epoch_steps_(epoch_steps), seed_(seed), group_(&group) {}

  Batch get_batch(int64_t step);
  void serialize(StageRecord& record) { record(imputed_, imputed_epoch_); }

 private:
  void load_rows(int64_t epoch, int64_t window);
  void impute_rows(int64_t epoch, const at::Generator& generator);

  const PreprocessedDataset* source_;
  const Model* model_;
  int64_t epoch_steps_;
  uint64_t seed_;
  const ProcessGroup* group_;
  std::pair<int64_t, int64_t> loaded_ = {-1, -1};  // the epoch and the window
  Dataset rows_;
  bool is_complete_ = false;
  torch::Tensor order_;
  at::Generator generator_;
  torch::Tensor imputed_;  // the state of MissingValueSampler's chain, for the rows in memory
  int64_t imputed_epoch_ = 0;
};

}  // namespace dgm
