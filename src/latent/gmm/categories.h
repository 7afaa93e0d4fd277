#pragma once

// A mixture's categorical features, which are independent given the component. Their C categories are
// concatenated in log-probability tables [K, C].

#include <torch/types.h>

#include <vector>

namespace dgm {

/// The categorical values of a batch of rows.
struct Categories {
  std::vector<int64_t> sizes;  ///< The category count of each feature.
  torch::Tensor codes;         ///< [rows, features]: column indices into the tables, or C for NaN.

  Categories() = default;
  Categories(std::vector<int64_t> counts, const torch::Tensor& x);

  bool empty() const { return sizes.empty(); }
  Categories select(const torch::Tensor& indices) const;

  /// Returns the one-hot encoding [rows, C] in float64.
  torch::Tensor to_one_hot() const;
  /// Returns log p(observed values | k) as [rows, K], or an undefined tensor if `empty()`.
  torch::Tensor log_prob(const torch::Tensor& tables) const;
  /// Sums `responsibilities` [rows, K] by category, as [K, C].
  torch::Tensor count_by_category(const torch::Tensor& responsibilities) const;
  /// Returns each feature's columns of `tables`, which is undefined if `sizes` is empty.
  static std::vector<torch::Tensor> split_tables(const std::vector<int64_t>& sizes,
                                                 const torch::Tensor& tables) {
    return sizes.empty() ? std::vector<torch::Tensor>() : tables.split_with_sizes(sizes, 1);
  }

  /// Applies log-softmax to each feature's columns of `logits`.
  static torch::Tensor normalize_logits(const std::vector<int64_t>& sizes, const torch::Tensor& logits);
  /// Returns smoothed tables from `counts` [K, C], which are fractions of `row_count`.
  torch::Tensor estimate_tables(const torch::Tensor& counts, int64_t row_count) const;
};

}  // namespace dgm
