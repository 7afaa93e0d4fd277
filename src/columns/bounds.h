#pragma once

#include "backends/aten/tensor_formulas.h"
#include "dgm/columns/schema.h"
#include "dgm/core/module.h"
#include "ir/formulas/columns.h"
#include "ir/lowering.h"

namespace dgm {

/// Maps real columns that have a Range to the real line, by an inverse softplus or sigmoid. Other columns are
/// unchanged. N is a float64 matrix [rows, columns], or an ir::Value.
///
/// The mapped interval extends half a grid step past each bound, to contain the dequantization noise. A
/// periodic column's interval overlaps itself, so a value near the wrap-around point has two images. Their
/// densities are summed, which makes the density continuous there.
class Bounds : public Module {
 public:
  /// The image count is exponential in the periodic columns, so above this limit no interval overlaps.
  static constexpr int64_t kMaxOverlappingColumns = 6;

  explicit Bounds(const std::vector<Column>& columns);

  /// Fits the scale of the softplus to `x`, once.
  void initialize(const torch::Tensor& x);
  void check_state() const override;

  /// Maps `x` plus an optional `shift`. A cell's log-derivative is -inf where `x` is out of range.
  template <class N>
  BasicMapped<N> unconstrain(const N& x, const N& shift) const {
    const auto interval = get_interval<N>();
    const N cells = interval.wrap(x.index_select(1, indices_));
    const BasicMapped<N> y =
        interval.unconstrain(shift.defined() ? cells + shift.index_select(1, indices_) : cells);
    const N log_derivatives =
        y.log_det.masked_fill(interval.is_out_of_range(cells), -std::numeric_limits<double>::infinity());
    return {(shift.defined() ? x + shift : x).index_copy(1, indices_, y.value),
            zeros_like(x).index_copy(1, indices_, log_derivatives)};
  }

  /// Returns `x` with a method of Interval, such as `constrain` or `wrap`, applied to its bounded columns.
  template <class N>
  N apply(N (column_formulas::Interval<N>::*method)(const N&) const, const N& x) const {
    return x.index_copy(1, indices_, (get_interval<N>().*method)(x.index_select(1, indices_)));
  }

  /// Returns the indices of the columns whose values may have a second image.
  const std::vector<int64_t>& overlapping_columns() const { return overlapping_; }

  /// Returns the shift from each cell of `x` to its second image, or 0 if it has none.
  template <class N>
  N compute_image_shifts(const N& x) const {
    const auto interval = get_interval<N>();
    return zeros_like(x).index_copy(
        1, indices_, interval.compute_image_shift(interval.wrap(x.detach().index_select(1, indices_))));
  }

  /// Returns the probability that training selects the second image of each cell of `x` that has one.
  torch::Tensor compute_image_probabilities(const torch::Tensor& x) const;

 private:
  template <class N>
  column_formulas::Interval<N> get_interval() const {
    const std::vector<torch::Tensor> rows = limits_.unbind();
    return {rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], width_};
  }

  std::vector<int64_t> overlapping_;
  torch::Tensor indices_;  // column indices
  torch::Tensor limits_;   // one row per member of Interval, except `width`
  torch::Tensor width_, initialized_;
};

}  // namespace dgm
