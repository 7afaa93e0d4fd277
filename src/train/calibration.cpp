// Calibrates a table model's p-values and prediction intervals, on rows that it has not learned from.

#include "backends/blocks.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "queries/column_summaries.h"
#include "queries/outliers.h"
#include "queries/p_values.h"
#include "queries/spread.h"
#include "train/data/holdout.h"
#include "train/training_run.h"

namespace dgm {
namespace {

/// Returns a subsample of `all_rows` of bounded cost. An incomplete row costs several completions, so only
/// complete rows are used if most rows are complete.
Dataset select_calibration_rows(const Dataset& all_rows) {
  const auto subsample = [](const Dataset& rows, double row_cost) {
    const auto width = static_cast<double>(std::max<int64_t>(rows.x.size(1), 50));
    const int64_t count = std::max<int64_t>(500, std::llround(4e5 / (width * row_cost)));
    return rows.map_tensors([&](const torch::Tensor& part) { return subsample_rows(part, count); });
  };
  const Dataset rows = subsample(all_rows, 1);
  const torch::Tensor complete = (~rows.x.isnan().any(1)).nonzero().squeeze(1);
  return 3 * complete.size(0) >= 2 * rows.rows() ? rows.select(complete) : subsample(rows, 8);
}

/// Returns calibration rows of `all_rows` with their outlier scores as `x`, and their weights.
Dataset score_calibration_rows(const queries::ModelViews& views, const Calibration& calibration,
                               const Dataset& all_rows) {
  const Dataset rows = select_calibration_rows(all_rows);
  const queries::OutlierScorer scorer(views, calibration.columns);
  const auto score_block = [&](int64_t first, int64_t end) {
    const Dataset block = rows.slice(first, end);
    return Tensors{scorer.score_rows(block.x, block.context).unsqueeze(1)};
  };
  return {.x = compute_in_blocks(rows.x, 512, score_block)[0], .weight = rows.weight};
}

}  // namespace

Calibration TrainingRun::summarize_rows() const {
  Calibration calibration;
  calibration.subject_count = static_cast<double>(std::max<int64_t>(1, all_rows.get_subject_count()));
  calibration.columns = queries::summarize_columns(table->schema().columns(), data_.x, data_.context);
  return calibration;
}

void TrainingRun::calibrate_on_validation_rows() {
  if (table == nullptr) return;
  Calibration calibration = summarize_rows();
  if (raw_validation_rows_.rows() > 0) {
    const queries::ModelViews views(*table);
    const Dataset scores = score_calibration_rows(views, calibration, raw_validation_rows_);
    queries::fit_p_values(scores.x.squeeze(1), scores.weight, calibration);
    const std::vector<double> spreads =
        queries::estimate_spreads(views, raw_validation_rows_.x, raw_validation_rows_.context);
    for (auto&& [column, spread] : std::views::zip(calibration.columns, spreads)) column.spread = spread;
  }
  table->calibration = std::move(calibration);
}

// Further training narrows the predictions, but their errors on new rows fall only about half as much.
void TrainingRun::refine_and_recalibrate(const std::function<void()>& refine) {
  if (table == nullptr) return refine();
  const auto measure_widths = [&] {
    return queries::measure_widths(queries::ModelViews(*table), raw_validation_rows_.x,
                                   raw_validation_rows_.context);
  };
  const std::vector<double> old_widths = measure_widths();
  refine();
  for (auto&& [column, old_width, width] :
       std::views::zip(table->calibration.value().columns, old_widths, measure_widths()))
    column.spread *= std::sqrt(std::clamp(old_width / width, 1.0, 2.0));
}

// EM and closed forms learn from every row. After a few iterations on the other rows, a copy scores a fold as
// new rows.
void TrainingRun::complete_calibration(const Trainer& trainer, const Progress& result) {
  constexpr int64_t kFoldCount = 8;
  constexpr int64_t kRowsPerParameter = 50;  // with more, training rows score as new rows do
  if (table == nullptr || table->calibration) return;
  if (!trainer.learns_from_all_rows() || options.valid.x.defined() ||
      (has_explicit_validation() && raw_validation_rows_.rows() > 0))
    return calibrate_on_validation_rows();

  Calibration calibration = summarize_rows();
  int64_t parameter_count = 0;
  for (const torch::Tensor& parameter : fitted.parameters()) parameter_count += parameter.numel();
  std::vector<Dataset> scores;
  if (all_rows.get_subject_count() >= kRowsPerParameter * parameter_count || all_rows.has_spilled()) {
    scores.push_back(score_calibration_rows(queries::ModelViews(*table), calibration, data_));
  } else if (const int64_t fold_size = data_.rows() / kFoldCount; fold_size > 0 && !result.interrupted) {
    const int64_t repeat_count =
        std::clamp<int64_t>(std::min(2000 / fold_size, 400 / fitted.features()), 1, kFoldCount);
    const at::Generator fold_generator = make_generator(options.seed);
    const TrainOptions fold_options{.epochs = 8, .valid_fraction = 0};
    for (int64_t repeat = 0; repeat < repeat_count; ++repeat) {
      const Holdout holdout = split_holdout(data_, table->schema().columns(), fold_size, fold_generator);
      const std::shared_ptr<TableModel> copy = clone_module(*table);
      try {
        TrainingRun run(*copy, copy.get(), data_.select(holdout.train_indices), nullptr, fold_options);
        trainer.fit(run.fitted, run);
        scores.push_back(score_calibration_rows(queries::ModelViews(*copy), calibration,
                                                data_.select(holdout.valid_indices)));
      } catch (const Error&) {
        continue;  // a fold may leave too few rows, which is no reason to discard the model
      }
    }
  }
  if (!scores.empty()) {
    const Dataset pooled = Dataset::concat(scores);
    queries::fit_p_values(pooled.x.squeeze(1), pooled.weight, calibration);
  }
  table->calibration = std::move(calibration);
}

}  // namespace dgm
