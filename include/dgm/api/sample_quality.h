#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "dgm/columns/schema.h"
#include "dgm/train/dataset.h"

namespace dgm {

/// Measures of whether synthetic rows resemble the training rows, and whether they disclose them.
struct SampleQuality {
  /// The fractions of the training rows and of the synthetic rows that have some property.
  struct Rate {
    std::string description;
    double data, samples;
  };

  /// 2 (1 - AUC) of boosted trees that tell the two apart. It is 1 if they cannot, and 0 if they always can.
  double detection;
  /// The fraction of synthetic rows that are nearer to a training row than to a test row. 0.5 is ideal.
  double closer_to_train;
  /// The fraction of synthetic rows that equal a training row, less that fraction of the test rows.
  double copies;
  /// If false, each training row stood in for a test row, and was compared with the other training rows.
  bool has_test_rows;

  /// How often each exact relation of the training rows is broken.
  std::vector<Rate> broken_relations = {};
  /// The most common sets of missing columns. Empty if no cell is missing.
  std::vector<Rate> missing_patterns = {};
  /// The total variation distance between the two distributions of those sets.
  double missing_pattern_distance = 0;
  int64_t row_count = 0;  ///< The fewest rows among the tables that were compared.

  /// Returns whether `closer_to_train` is above 0.53 or `copies` above 0.005, by more than sampling error.
  bool may_disclose_rows() const {
    const double margin = 1 / std::sqrt(static_cast<double>(row_count));
    return closer_to_train > std::max(0.53, 0.5 + 1.5 * margin) || copies > std::max(0.005, margin / 2);
  }
};

/// Compares `samples` with the training rows `data`, which are CPU tensors in the columns of `schema`. `test`
/// [rows, features] holds real rows that were not trained on, and may be undefined. Only `data` may have
/// weights.
SampleQuality assess_samples(const Schema& schema, const Dataset& data, const Dataset& samples,
                             const torch::Tensor& test = {});

}  // namespace dgm
