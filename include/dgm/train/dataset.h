#pragma once

#include <torch/types.h>

#include <vector>

namespace dgm {

/// Training or validation rows.
struct Dataset {
  torch::Tensor x;             ///< [rows, features], with NaN for a missing value.
  torch::Tensor context = {};  ///< [rows, context], or undefined.
  torch::Tensor weight = {};   ///< [rows], not negative, or undefined. A weight of 2 counts a row twice.
  torch::Tensor log_det = {};  ///< [rows], or undefined. A log-Jacobian added to each row's log-density.
  /// [rows], or undefined. Rows with equal keys belong to one subject. NaN is a subject of its own.
  torch::Tensor group = {};

  int64_t rows() const { return x.defined() ? x.size(0) : 0; }

  double total_weight() const {
    return weight.defined() ? weight.sum(torch::kDouble).item<double>() : static_cast<double>(rows());
  }

  /// Returns a dataset with `operation` applied to each defined tensor.
  template <class Operation>
  Dataset map_tensors(const Operation& operation) const {
    const auto apply = [&](const torch::Tensor& tensor) {
      return tensor.defined() ? operation(tensor) : tensor;
    };
    return {apply(x), apply(context), apply(weight), apply(log_det), apply(group)};
  }

  /// Returns the rows at `indices`.
  Dataset select(const torch::Tensor& indices) const;
  /// Returns a view of the rows [begin, end).
  Dataset slice(int64_t begin, int64_t end) const;

  /// Concatenates the rows of `parts`, which must have the same tensors defined.
  static Dataset concat(const std::vector<Dataset>& parts);
};

}  // namespace dgm
