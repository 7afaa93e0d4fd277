#include "dgm/bijections/linear.h"

#include <limits>

#include "core/checks.h"
#include "dgm/bijections/permutation.h"

namespace dgm {
namespace {

/// Returns the layer y_i = x_i + a linear function of the preceding features.
BijectionPtr make_unit_triangular(int64_t features) {
  return autoregressive(maps::Shift{}, {features, 0, {{}}});
}

/// Returns the standard deviation of each column of `x`, or 1 for a constant column.
torch::Tensor compute_deviations(const torch::Tensor& x) {
  const torch::Tensor deviations = x.std(0, /*unbiased=*/false);
  return at::where(deviations > 0, deviations, 1);
}

}  // namespace

ActNorm::ActNorm(int64_t features)
    : Conditioned(Conditioner::kElementwise, maps::Affine{std::numeric_limits<double>::infinity()},
                  {features}),
      initialized_(register_exact("initialized", torch::zeros({}, torch::kBool))) {}

torch::Tensor ActNorm::scale() const { return output_bias().view({-1, 2}).select(1, 1).exp(); }
torch::Tensor ActNorm::offset() const { return output_bias().view({-1, 2}).select(1, 0) * scale(); }

void ActNorm::set(const torch::Tensor& scale, const torch::Tensor& offset) {
  check_shape("scale", scale, {features()});
  check_shape("offset", offset, {features()});
  const torch::Tensor raw = at::stack({offset / scale, scale.log()}, 1).detach();
  check_all(raw.isfinite(), "scale must be positive, and offset finite");
  output_bias().detach().copy_(raw.flatten());
  initialized_.fill_(true);
}

void ActNorm::initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& /*context*/) {
  if (is_initialized()) return;
  const torch::Tensor rows = x.reshape({-1, features()}).to(torch::kDouble);
  const torch::Tensor deviations = compute_deviations(rows);
  if (direction == Direction::kForward) {
    set(1 / deviations, -rows.mean(0) / deviations);
  } else {
    set(deviations, rows.mean(0));
  }
}

Triangular::Triangular(int64_t features) : Chain({make_unit_triangular(features), actnorm(features)}) {}

torch::Tensor Triangular::matrix() const {
  const torch::Tensor lower_part = at::constant_pad_nd(get_shear().output_weight(), {0, 1}).tril(-1);
  return get_diagonal().scale().unsqueeze(1) * (lower_part + torch::eye(features(), lower_part.options()));
}

torch::Tensor Triangular::offset() const {
  return get_diagonal().scale() * get_shear().output_bias() + get_diagonal().offset();
}

void Triangular::set(const torch::Tensor& matrix, const torch::Tensor& offset) {
  check_shape("matrix", matrix, {features(), features()});
  check_all(matrix - matrix.tril() == 0, "matrix must be finite and lower triangular");
  get_diagonal().set(matrix.diagonal(), offset);
  const torch::Tensor lower_part = (matrix / matrix.diagonal().unsqueeze(1)).tril(-1).detach();
  get_shear().output_weight().detach().copy_(lower_part.narrow(1, 0, features() - 1));
  get_shear().output_bias().detach().zero_();
}

void Triangular::initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& /*context*/) {
  if (get_diagonal().is_initialized()) return;
  const torch::Tensor rows = x.reshape({-1, features()}).to(torch::kDouble);
  const torch::Tensor centered = rows - rows.mean(0);
  // One pseudo-observation of independent features keeps the covariance positive definite.
  const torch::Tensor covariance =
      (centered.t().mm(centered) + compute_deviations(rows).square().diag()) / (rows.size(0) + 1);
  const torch::Tensor factor = at::linalg_cholesky(covariance);
  if (direction == Direction::kForward) {
    const torch::Tensor whitening =
        at::linalg_solve_triangular(factor, torch::eye(features(), rows.options()), false);
    set(whitening, -whitening.mv(rows.mean(0)));
  } else {
    set(factor, rows.mean(0));
  }
}

BijectionPtr lu_linear(int64_t features) {
  return chain({random_permutation(features), reversal(features), make_unit_triangular(features),
                reversal(features), triangular(features)});
}

}  // namespace dgm
