#pragma once

#include "dgm/bijections/bijection.h"

namespace dgm {

/// Maps each feature from model space z to the user's units x:
///   x = center + scale k (sinh(z / k + skew) - sinh(skew)) / cosh(skew), where k is the knee.
/// For normal z this is Johnson's S_U family, which spans the normal to the log-normal and is unbounded.
///
/// It is fitted to quantiles, so it is robust to outliers. The inverse is linear near the center and
/// logarithmic in the tails, so an outlier cannot dominate a loss or overflow float32. It always computes in
/// float64: a time such as 1.126e9 ± 0.01 has a single float32 value.
class Standardize : public Bijection {
 public:
  static constexpr double kKnee = 3;
  /// A knee large enough to make the map linear. It is a power of two, so it adds no rounding error.
  static constexpr double kNoKnee = 0x1p332;

  /// If `is_adaptive`, `initialize` also fits the knee and skew of skewed or heavy-tailed features.
  explicit Standardize(int64_t features, double knee = kKnee, bool is_adaptive = false);

  torch::TensorOptions value_options() const override { return tensor_options().dtype(torch::kDouble); }

  /// Fits the parameters to `x` in the user's units. Does nothing in the forward `direction`.
  void initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) override;
  /// Sets `knee` and `skew` [features], and marks the layer as initialized. Keeps the center and scale.
  void set_shape(const torch::Tensor& knee, const torch::Tensor& skew);

  /// Maps `x`, a float64 matrix or a Program row. Only the inverse returns log-derivatives, one per element.
  Mapped map_cells(Direction direction, const torch::Tensor& x) const;
  BasicMapped<ir::Value> map_cells(Direction direction, const ir::Value& x) const;

  bool is_adaptive() const { return is_adaptive_; }
  const torch::Tensor& center() const { return center_; }
  const torch::Tensor& scale() const { return scale_; }
  const torch::Tensor& knee() const { return knee_; }
  const torch::Tensor& skew() const { return skew_; }

  std::shared_ptr<Module> rebuild() const override {
    return std::make_shared<Standardize>(features(), initial_knee_, is_adaptive_);
  }
  void check_state() const override;

  BasicMapped<ir::Value> lower_row(Direction direction, const ir::Value& x,
                                   const ir::Value& context) const override;

 private:
  /// Returns the image of `x`, and each row's log-determinant.
  template <class N>
  BasicMapped<N> map_rows(Direction direction, const N& x) const;
  Mapped do_forward(const torch::Tensor& z, const torch::Tensor& context) const override;
  Mapped do_inverse(const torch::Tensor& x, const torch::Tensor& context) const override;

  double initial_knee_;
  bool is_adaptive_;
  torch::Tensor center_, scale_, knee_, skew_, initialized_;
};

}  // namespace dgm
