#pragma once

#include "dgm/core/module.h"
#include "dgm/core/variables.h"
#include "ir/builder.h"

namespace dgm {

/// An increasing piecewise linear map of each real feature, which makes its marginal about standard normal.
/// It captures narrow peaks and edges that a few Gaussians cannot. Categorical features pass unchanged.
class QuantileWarp : public Module {
 public:
  explicit QuantileWarp(const Variables& variables);

  /// Fits the maps to `x` [rows, features], which may contain NaN. A map bends only where the data's evidence
  /// is significant.
  void fit(const torch::Tensor& x);

  /// Maps `x` [rows, features] forward to normal scores, or back, and returns each cell's log-derivative too.
  Mapped map_features(Direction direction, const torch::Tensor& x) const;
  BasicMapped<ir::Value> map_features(Direction direction, const ir::Value& x) const;
  /// Maps each row of `values` [count, any] as the feature with that entry of `features` [count], and returns
  /// the log-derivatives too.
  Mapped map_rows(Direction direction, const torch::Tensor& values, const torch::Tensor& features) const;
  /// Lowers `map_rows` for one value of each of `features`.
  BasicMapped<ir::Value> lower_values(Direction direction, const ir::Value& values,
                                      const torch::Tensor& features) const;

  void check_state() const override;

 private:
  static constexpr int64_t kKnots = 258;

  torch::Tensor reals_;           // feature indices; undefined if there are none
  torch::Tensor real_ranks_;      // [features]: each real feature's position in `reals_`
  torch::Tensor knots_, scores_;  // [reals, kKnots]
};

}  // namespace dgm
