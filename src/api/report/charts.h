#pragma once

// Renders the report's charts as HTML. `data` and `samples` are float64 CPU tensors of feature values.

#include "api/report/report.h"

namespace dgm::report {

/// Plots the training and validation log-density of each of `curves` by epoch.
std::string render_learning_chart(const std::vector<LearningCurve>& curves);

/// Plots the coverage of the model's highest-density regions: `data_scores` against `sample_scores`.
std::string render_calibration_chart(const torch::Tensor& data_scores, const torch::Tensor& sample_scores);

/// Plots `data` [n] against `samples` [m] for `column`. `row_count` is the row count before resampling.
std::string render_column_chart(const Column& column, const torch::Tensor& data, const torch::Tensor& samples,
                                int64_t row_count);

/// Returns up to `count` pairs of real `columns`, in decreasing order of dependence in `data`.
std::vector<ColumnPair> find_dependent_pairs(const std::vector<Column>& columns, const torch::Tensor& data,
                                             size_t count);
/// Renders scatter plots of `data` and `samples` over the columns in `pair`.
std::string render_pair_chart(const std::vector<Column>& columns, ColumnPair pair, const torch::Tensor& data,
                              const torch::Tensor& samples);

/// Plots the density over `pair`: exact for a two-column `model`, else a smoothed histogram of `samples`.
std::string render_density_map(const TableModel& model, ColumnPair pair, const torch::Tensor& data,
                               const torch::Tensor& samples);

}  // namespace dgm::report
