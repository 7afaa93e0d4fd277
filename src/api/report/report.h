#pragma once

#include <functional>

#include "dgm/api/fitted_model.h"
#include "dgm/columns/table_model.h"
#include "dgm/train/dataset.h"

namespace dgm::report {

/// The indices of two features.
using ColumnPair = std::array<int64_t, 2>;

/// The model and data that a report describes.
struct ReportInput {
  const TableModel& model;
  std::string model_name, data_name;
  Dataset data;               ///< On the CPU.
  torch::Tensor log_prob;     ///< The log-density of each row of `data`.
  std::string weight_name;    ///< The name of the weight column, if `data.weight` is defined.
  int64_t skipped_row_count;  ///< The number of incomplete rows omitted from `data`.
  std::function<std::string(int64_t row)> format_row_location;
  std::optional<ColumnPair> density_map_columns;
  at::Generator generator;
  std::optional<SampleQuality> quality;
  std::vector<Coverage> coverage;
};

/// Renders `input` as one HTML page without scripts or external resources.
std::string render_page(const ReportInput& input);

}  // namespace dgm::report
