#pragma once

#include "columns/bounds.h"
#include "columns/column_codec.h"
#include "columns/soft_bounds.h"
#include "core/tensors.h"
#include "dgm/bijections/standardize.h"

namespace dgm {

/// Returns {step, origin, 1} of `grid`, scaled by the smallest power of ten that makes them integers, so that
/// samples have short decimal representations.
std::array<double, 3> scale_to_integers(const Grid& grid);

/// Returns the point of `grid` nearest to `value`, or `value` if there is no grid.
double round_value(const Grid& grid, double value);

/// A real column is unconstrained and then standardized. One with point masses also has a gate, which is 0
/// for an ordinary cell and otherwise 1 + the index of its point mass.
class RealCodec : public ColumnCodec {
 public:
  RealCodec(const std::vector<Column>& columns, RealTransforms transforms);

  static bool has_valid_values(const Column& column);
  static std::vector<int64_t> get_categories(const Column& column);

  /// Implement the corresponding ColumnMap methods, for `cells` [rows, real columns].
  void initialize(const torch::Tensor& sample);
  Mapped draw_jitter(const torch::Tensor& cells, bool dequantizes, const at::Generator& generator) const;
  std::pair<torch::Tensor, torch::Tensor> enumerate_images(const torch::Tensor& cells) const;
  ir::Value lower_image_sum(const ir::Value& cells,
                            const std::function<ir::Value(const ir::Value&)>& score) const;

  bool is_plain() const { return !bounds_ && !point_masses_ && !grids_.defined(); }
  bool has_images() const { return bounds_ && !bounds_->overlapping_columns().empty(); }

  template <class N>
  BasicMapped<N> encode_cells(const N& cells, const N& shift) const {
    const BasicMapped<N> y = unconstrain(cells, shift);
    BasicMapped<N> z = scaler_->map_cells(Direction::kInverse, y.value);
    if (y.log_det.defined()) z.log_det = z.log_det + y.log_det;
    if (soft_bounds_) z.log_det = z.log_det + soft_bounds_->compute_penalties(cells.detach());
    if (!point_masses_) return z;
    const N gates = compute_gates(cells);
    return {concat_columns(fill_point_masses(z.value, gates, 0), gates),
            fill_point_masses(z.log_det, gates, 0)};
  }

  template <class N>
  N decode_features(const N& features) const {
    N cells = scaler_->map_cells(Direction::kForward, features.slice(1, 0, scaler_->features())).value;
    if (bounds_) cells = bounds_->apply(&column_formulas::Interval<N>::constrain, cells);
    if (soft_bounds_) cells = soft_bounds_->reflect(cells);
    if (cycles_) cells = cycles_->unwarp(cells);
    cells = round_cells(soft_bounds_ ? soft_bounds_->clamp_to_support(cells) : cells);
    if (!point_masses_) return cells;
    const N gates = features.slice(1, scaler_->features());
    return cells.index_copy(
        1, gated_, where(gates > 0.5, point_masses_->get_values(gates - 1), cells.index_select(1, gated_)));
  }

  /// Rounds `cells` to their grids, with straight-through gradients, and clamps them to their ranges.
  template <class N>
  N round_cells(const N& cells) const {
    N x = cells;
    if (grids_.defined()) {
      const std::vector<torch::Tensor> grid = grids_.unbind();
      x = column_formulas::round_to_grid<N>(cells.detach(), grid[0], grid[1], grid[2]);
      if (cells.requires_grad()) x = x + (cells - cells.detach());
    }
    return bounds_ ? bounds_->apply(&column_formulas::Interval<N>::clamp_to_range, x) : x;
  }

 private:
  /// Returns the input of the scaler for `cells + shift`, and its log-derivatives, which may be undefined.
  template <class N>
  BasicMapped<N> unconstrain(const N& cells, const N& shift) const {
    BasicMapped<N> y = bounds_ ? bounds_->unconstrain(cells, shift)
                               : BasicMapped<N>{shift.defined() ? cells + shift : cells, {}};
    if (!cycles_) return y;
    const BasicMapped<N> warped = cycles_->warp(y.value);
    return {warped.value, bounds_ ? y.log_det + warped.log_det : warped.log_det};
  }

  /// Returns the gates [rows, gated columns] of `cells`, or an undefined value if no column has point masses.
  template <class N>
  N compute_gates(const N& cells) const {
    if (!point_masses_) return {};
    const N wrapped =
        bounds_ ? bounds_->apply(&column_formulas::Interval<N>::wrap, cells.detach()) : cells.detach();
    const auto [codes, is_equal] = point_masses_->match(wrapped.index_select(1, gated_));
    return (codes + 1) * is_equal;
  }

  /// Returns `values` [rows, columns], with `fill` in each cell that is a point mass.
  template <class N>
  N fill_point_masses(const N& values, const N& gates, double fill) const {
    return point_masses_
               ? values.index_copy(1, gated_, values.index_select(1, gated_).masked_fill(gates > 0, fill))
               : values;
  }

  template <class N>
  N compute_image_shifts(const N& cells) const {
    return fill_point_masses(bounds_->compute_image_shifts(cells), compute_gates(cells), 0);
  }

  std::shared_ptr<Standardize> scaler_;
  std::shared_ptr<Bounds> bounds_;
  std::shared_ptr<WeeklyCycles> cycles_;
  std::shared_ptr<SoftBounds> soft_bounds_;
  std::shared_ptr<ValueTable> point_masses_;  // of the columns `gated_`; null if there are none
  torch::Tensor gated_;
  torch::Tensor grids_;  // [3, columns] from scale_to_integers; undefined if no column has a grid
};

}  // namespace dgm
