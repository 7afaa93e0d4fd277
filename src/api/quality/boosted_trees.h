#pragma once

#include <torch/types.h>

#include <vector>

namespace dgm::quality {

/// Gradient-boosted trees for two classes, on histograms. Their settings are XGBoost's defaults: 100 trees of
/// depth 6, a learning rate of 0.3, and a ridge of 1.
class BoostedTrees {
 public:
  /// Bins the float64 `x` [rows, columns]. NaN is below every number. A column that `is_nominal` splits one
  /// value from the others.
  BoostedTrees(const torch::Tensor& x, std::vector<bool> is_nominal);

  /// Fits the 0 or 1 `labels` with `weights`, and returns every row's log-odds. A row of weight 0 is held
  /// out.
  std::vector<double> fit_and_predict(const std::vector<double>& labels,
                                      const std::vector<double>& weights) const;

 private:
  /// The first and second derivatives of the loss, of one row or summed.
  struct Derivatives {
    double first = 0, second = 0;
  };
  /// Sends the rows up to `bin` of `column` to the left child, or for a nominal column those in `bin`.
  struct Split {
    int64_t column = -1;  // -1 sends every row left
    int bin = 0;
    double gain = 1e-6;
  };

  std::vector<Split> find_splits(const std::vector<Derivatives>& derivatives,
                                 const std::vector<uint8_t>& nodes, const std::vector<int64_t>& rows,
                                 int node_count) const;
  const uint8_t* get_bins(int64_t column) const {
    return bins_.const_data_ptr<uint8_t>() + column * bins_.size(1);
  }

  torch::Tensor bins_;  // [columns, rows]
  std::vector<int> bin_counts_;
  std::vector<bool> is_nominal_;
};

}  // namespace dgm::quality
