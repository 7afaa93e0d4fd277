#pragma once

// Tensor utilities. Functions that select or repeat `rows` return an undefined tensor unchanged.

#include <torch/types.h>

#include <span>

namespace dgm {

/// Concatenates the columns of `left` and `right`. Either may be undefined.
inline torch::Tensor concat_columns(const torch::Tensor& left, const torch::Tensor& right) {
  return !left.defined() ? right : !right.defined() ? left : at::cat({left, right}, 1);
}

inline torch::Tensor slice_rows(const torch::Tensor& rows, int64_t first, int64_t end) {
  return rows.defined() ? rows.slice(0, first, end) : rows;
}

inline torch::Tensor gather_rows(const torch::Tensor& rows, const torch::Tensor& indices) {
  return rows.defined() ? rows.index_select(0, indices) : rows;
}

/// Repeats each of `rows` `count` times consecutively.
inline torch::Tensor repeat_rows(const torch::Tensor& rows, int64_t count) {
  return rows.defined() ? rows.unsqueeze(1).expand({-1, count, -1}).flatten(0, 1) : rows;
}

/// Returns whether `values` contain a NaN, or infinities of both signs. A sum needs no mask.
inline bool contains_nan(const torch::Tensor& values) { return values.sum().isnan().item<bool>(); }

inline torch::Tensor drop_nans(const torch::Tensor& column) {
  return contains_nan(column) ? column.index({~column.isnan()}) : column;
}

inline torch::Tensor to_tensor(std::span<const double> values) {
  return torch::tensor(at::ArrayRef<double>(values.data(), values.size()), torch::kDouble);
}

/// Copies the elements of `values` to the host.
inline std::vector<double> to_vector(const torch::Tensor& values) {
  const torch::Tensor cpu_copy = values.detach().to(torch::kCPU, torch::kDouble).contiguous();
  return {cpu_copy.const_data_ptr<double>(), cpu_copy.const_data_ptr<double>() + cpu_copy.numel()};
}

inline std::vector<int64_t> to_indices(const torch::Tensor& indices) {
  const torch::Tensor cpu_copy = indices.cpu().contiguous();
  return {cpu_copy.const_data_ptr<int64_t>(), cpu_copy.const_data_ptr<int64_t>() + cpu_copy.numel()};
}

/// Returns `weight` normalized to sum to 1 in float64, or uniform weights for the rows of `x` if undefined.
inline torch::Tensor normalize_weights(const torch::Tensor& x, const torch::Tensor& weight) {
  const torch::Tensor weights = weight.defined()
                                    ? weight.to(torch::kDouble)
                                    : torch::ones({x.size(0)}, x.options().dtype(torch::kDouble));
  return weights / weights.sum();
}

/// Returns a stratified sample of `min_rows` to 2 × `min_rows` of `rows`, or all if there are fewer. The
/// offset within each stratum is aperiodic, so periodic data does not bias the sample.
torch::Tensor subsample_rows(const torch::Tensor& rows, int64_t min_rows = 4096);

inline const char* get_dtype_name(torch::Dtype dtype) {
  return dtype == torch::kDouble ? "float64" : "float32";
}

}  // namespace dgm
