#include "train/training_run.h"

#include <torch/utils.h>

#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/columns/inference.h"
#include "train/checkpoint/run_fingerprint.h"
#include "train/data/holdout.h"

namespace dgm {

TrainingRun::TrainingRun(Model& model, TableModel* table_model, const Dataset& data, const RowStore* store,
                         const TrainOptions& train_options)
    : table(table_model),
      fitted(table != nullptr ? table->inner() : model),
      options(train_options),
      generator(make_generator(options.seed)),
      data_(validate_dataset(data, model)) {
  if (const int64_t min_rows = 2 * options.team.size; data_.rows() < min_rows)
    fail("training needs at least {} rows, but has {}", min_rows, data_.rows());
  const Dataset valid = options.valid.x.defined() ? validate_dataset(options.valid, model) : Dataset();
  if (options.valid.x.defined() && valid.rows() == 0)
    fail("the validation set has no rows with positive weight");
  if (options.checkpoint || options.team.size > 1) {
    const Checkpoint::Identity identity = make_identity(fitted, table, data, store, options);
    check_equal_across_ranks(options.team, fmt::format("{}", identity),
                             "the processes do not all have the same rows, model and options");
    if (options.checkpoint)
      checkpoint_manager_ =
          std::make_unique<CheckpointManager>(options, identity, model.tensor_options().device());
  }
  if (table != nullptr) {
    table->initialize_columns(data_.x, data_.context);
    table->calibration.reset();
  }
  raw_validation_rows_ = valid;
  all_rows = PreprocessedDataset(data_, fitted, table, generator, store);
  data_.group = find_subjects(data_, table != nullptr ? &table->schema() : nullptr);
  all_rows.rows_per_subject = count_rows_per_group(data_.group);
  if (valid.rows() > 0) validation_rows = PreprocessedDataset(valid, fitted, table, generator).rows();
  observed_validation_rows = validation_rows;
  training_rows = all_rows;
}

void TrainingRun::require_complete_rows() {
  if (!all_rows.missing_value_sampler &&
      (all_rows.has_spilled() || has_missing_values(all_rows.rows()) || has_missing_values(validation_rows)))
    all_rows.missing_value_sampler = training_rows.missing_value_sampler =
        std::make_shared<MissingValueSampler>(all_rows.rows(), fitted, options.seed);
  validation_rows = all_rows.complete_rows(validation_rows, generator);
}

void TrainingRun::split_validation_rows() {
  const int64_t count =
      choose_holdout_size(all_rows.rows(), fitted, all_rows.rows_per_subject, options.valid_fraction);
  if (count == 0 || validation_rows.rows() > 0) return;
  const Holdout holdout = split_holdout(
      data_, table != nullptr ? table->schema().columns() : make_placeholder_columns(fitted.variables()),
      count, generator);
  training_rows = all_rows.select(holdout.train_indices);
  validation_rows = observed_validation_rows = all_rows.rows().select(holdout.valid_indices);
  raw_validation_rows_ = data_.select(holdout.valid_indices);
}

// The indicators are modelled given a completion of each row, which follows the fitted model.
void TrainingRun::fit_missingness_model() {
  constexpr int64_t kSampleRows = 8192;
  constexpr int64_t kSteps = 1500;
  constexpr int64_t kBatchSize = 128;
  constexpr int kChainSteps = 8;
  if (table == nullptr || table->missingness() == nullptr) return;
  const at::Generator sampling_generator = make_generator(options.seed);
  const torch::Tensor indices =
      torch::randperm(data_.rows(), sampling_generator, torch::kLong).slice(0, 0, kSampleRows);
  const Dataset raw_rows = data_.select(indices);
  const Dataset rows = all_rows.rows().select(indices);
  const std::shared_ptr<Model> provided_imputer = find_imputer(fitted);
  const Model& imputer = provided_imputer ? *provided_imputer : fitted;
  torch::Tensor x;
  if (imputer.abilities().missing) {
    const torch::NoGradGuard no_grad;
    x = imputer.impute(
        rows.x, rows.context,
        sample_noise({rows.rows(), imputer.noise_features()}, rows.x.options(), sampling_generator));
  } else {
    require_complete_rows();
    x = all_rows.complete_rows(rows, sampling_generator).x;
    for (int step = 0; all_rows.missing_value_sampler && step < kChainSteps; ++step)
      x = all_rows.missing_value_sampler->resample(fitted, rows, x, sampling_generator);
  }
  const TableModel::InnerRows indicators =
      table->make_missingness_rows(raw_rows.x.isnan(), {x, rows.context, {}});
  TrainOptions indicator_options;
  indicator_options.seed = options.seed;
  indicator_options.batch_size = kBatchSize;
  indicator_options.epochs = kSteps / ((rows.rows() - 1) / kBatchSize + 1);
  // A small validation set would miss the rare patterns, and so stop too early.
  indicator_options.patience = rows.rows() == kSampleRows ? 3 : indicator_options.epochs;
  indicator_options.learning_rate = 0.01;
  train(*table->missingness(), {indicators.x, indicators.context, rows.weight, {}, raw_rows.group},
        indicator_options);
}

void TrainingRun::write_checkpoint() const {
  if (checkpoint_manager_) checkpoint_manager_->write();
}

}  // namespace dgm
