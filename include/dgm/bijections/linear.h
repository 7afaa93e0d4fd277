#pragma once

#include "dgm/bijections/chain.h"
#include "dgm/bijections/conditioned.h"

namespace dgm {

/// Elementwise y = scale x + offset, with a learned positive scale. `initialize` normalizes its output to
/// mean 0 and variance 1. Kingma and Dhariwal 2018, "Glow".
class ActNorm : public Conditioned {
 public:
  explicit ActNorm(int64_t features);

  /// The differentiable parameters, each [features].
  torch::Tensor scale() const;
  torch::Tensor offset() const;

  /// Sets `scale` and `offset` [features], and marks the layer as initialized.
  void set(const torch::Tensor& scale, const torch::Tensor& offset);
  bool is_initialized() const { return initialized_.item<bool>(); }

  void initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) override;
  std::shared_ptr<Module> rebuild() const override { return std::make_shared<ActNorm>(features()); }

 private:
  torch::Tensor initialized_;
};

/// y = matrix x + offset, where the matrix is lower triangular with a positive diagonal. `initialize` whitens
/// its output to mean 0 and identity covariance.
class Triangular : public Chain {
 public:
  explicit Triangular(int64_t features);

  /// The differentiable parameters, [features, features] and [features].
  torch::Tensor matrix() const;
  torch::Tensor offset() const;

  /// Sets `matrix` and `offset`, and marks the layer as initialized.
  void set(const torch::Tensor& matrix, const torch::Tensor& offset);

  void initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) override;
  std::shared_ptr<Module> rebuild() const override { return std::make_shared<Triangular>(features()); }

 private:
  Layer& get_shear() const { return static_cast<Layer&>(*parts()[0]); }
  ActNorm& get_diagonal() const { return static_cast<ActNorm&>(*parts()[1]); }
};

/// Factories for ActNorm and Triangular layers over `features` values.
inline BijectionPtr actnorm(int64_t features) { return std::make_shared<ActNorm>(features); }
inline BijectionPtr triangular(int64_t features) { return std::make_shared<Triangular>(features); }

/// Returns y = L U P x + offset, with a fixed random permutation P. Its determinant costs O(`features`).
BijectionPtr lu_linear(int64_t features);

}  // namespace dgm
