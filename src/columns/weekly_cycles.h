#pragma once

#include "columns/value_table.h"

namespace dgm {

/// Warps each column that has a `weekly_cycle` by that cycle's cumulative distribution, so that a model sees
/// a density without it. N is a float64 matrix [rows, real columns], or an ir::Value.
class WeeklyCycles : public Module {
 public:
  explicit WeeklyCycles(const std::vector<Column>& columns);

  /// Returns the warped `cells`, and each one's log-derivative.
  template <class N>
  BasicMapped<N> warp(const N& cells) const {
    const N weeks = (cells.index_select(1, columns_) - origin_) / period_;
    const N position = (weeks - floor(weeks)) * bin_count_;
    const N bin = floor(position).clamp_max(bin_count_ - 1);
    const N start = cdf_->get_values(bin);
    const N mass = cdf_->get_values(bin + 1) - start;
    const N warped = (floor(weeks) + start + (position - bin) * mass) * period_ + origin_;
    return {cells.index_copy(1, columns_, warped),
            zeros_like(cells).index_copy(1, columns_, log(mass * bin_count_))};
  }

  template <class N>
  N unwarp(const N& cells) const {
    const N weeks = (cells.index_select(1, columns_) - origin_) / period_;
    const N fraction = weeks - floor(weeks);
    const N nearest = cdf_->match(fraction.detach()).codes;
    const N bin = where(fraction < cdf_->get_values(nearest), nearest - 1, nearest).clamp_max(bin_count_ - 1);
    const N start = cdf_->get_values(bin);
    const N position = bin + (fraction - start) / (cdf_->get_values(bin + 1) - start);
    return cells.index_copy(1, columns_, (floor(weeks) + position / bin_count_) * period_ + origin_);
  }

 private:
  std::shared_ptr<ValueTable> cdf_;
  torch::Tensor columns_, origin_, period_, bin_count_;
};

/// Returns the `weekly_cycle` of the date or timestamp `values` of `column`, or nothing if there is no
/// evidence for one.
std::vector<double> infer_weekly_cycle(const Column& column, std::span<const double> values);

}  // namespace dgm
