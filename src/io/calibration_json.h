#pragma once

#include <nlohmann/json.hpp>

#include "core/checks.h"
#include "dgm/columns/calibration.h"

namespace dgm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ColumnSummary, mean, stddev, low, high, spread)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Calibration, subject_count, columns, scores, log_p_values, tail_scale)

/// Throws if `json` is not a valid calibration of `column_count` columns.
inline Calibration calibration_from_json(const nlohmann::json& json, size_t column_count) {
  auto calibration = json.get<Calibration>();
  if (calibration.columns.size() != column_count ||
      calibration.scores.size() != calibration.log_p_values.size() ||
      !std::ranges::is_sorted(calibration.scores) || calibration.tail_scale <= 0 ||
      std::ranges::any_of(calibration.columns,
                          [](const ColumnSummary& column) { return column.spread <= 0; }) ||
      calibration.subject_count < 1)
    fail("calibration must have {} columns, ascending scores with one p-value each, and positive scales",
         column_count);
  return calibration;
}

}  // namespace dgm
