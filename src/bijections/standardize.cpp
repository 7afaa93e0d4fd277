#include "dgm/bijections/standardize.h"

#include <torch/utils.h>

#include "backends/backend.h"
#include "bijections/marginal_fit.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "ir/builder.h"
#include "ir/formulas/columns.h"

namespace dgm {

Standardize::Standardize(int64_t features, double knee, bool is_adaptive)
    : Bijection(features),
      initial_knee_(knee),
      is_adaptive_(is_adaptive),
      center_(register_exact("center", torch::zeros({features}, torch::kDouble))),
      scale_(register_exact("scale", torch::ones({features}, torch::kDouble))),
      knee_(register_exact("knee", torch::full({features}, knee, torch::kDouble))),
      skew_(register_exact("skew", torch::zeros({features}, torch::kDouble))),
      initialized_(register_exact("initialized", torch::zeros({}, torch::kBool))) {}

void Standardize::initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& /*context*/) {
  if (direction == Direction::kForward || initialized_.item<bool>()) return;
  const torch::NoGradGuard no_grad;
  std::vector<double> parameters;
  for (int64_t i = 0; i < features(); ++i) {
    const torch::Tensor column = drop_nans(x.select(1, i).to(value_options()).contiguous());
    const Marginal initial = Marginal::fit_quantiles(column, initial_knee_);
    const Marginal fit = is_adaptive_ ? initial.fit_johnson(column) : initial;
    parameters.insert(parameters.end(), {fit.center, fit.scale, fit.knee, fit.skew});
  }
  const std::vector<torch::Tensor> fits = torch::tensor(parameters, torch::kDouble).view({-1, 4}).unbind(1);
  center_.copy_(fits[0]);
  scale_.copy_(fits[1]);
  set_shape(fits[2], fits[3]);
}

void Standardize::set_shape(const torch::Tensor& knee, const torch::Tensor& skew) {
  check_shape("knee", knee, {features()});
  check_shape("skew", skew, {features()});
  knee_.copy_(knee);
  skew_.copy_(skew);
  initialized_.fill_(true);
}

void Standardize::check_state() const {
  if (!(scale_ > 0).logical_and(knee_ > 0).all().item<bool>()) fail("column scale and knee must be positive");
}

Mapped Standardize::map_cells(Direction direction, const torch::Tensor& x) const {
  return select_backend(x).standardize({center_, scale_, knee_, skew_}, direction, x);
}

BasicMapped<ir::Value> Standardize::map_cells(Direction direction, const ir::Value& x) const {
  const column_formulas::StandardizeFormula<ir::Value> formula(center_, scale_, knee_, skew_);
  return direction == Direction::kForward ? BasicMapped<ir::Value>{formula.unstandardize(x), {}}
                                          : formula.standardize(x);
}

template <class N>
BasicMapped<N> Standardize::map_rows(Direction direction, const N& x) const {
  const BasicMapped<N> y = map_cells(direction, x);
  if (direction == Direction::kInverse) return {y.value, y.log_det.sum(1)};
  return {
      y.value,
      column_formulas::StandardizeFormula<N>(center_, scale_, knee_, skew_).compute_log_derivative(x).sum(1)};
}

Mapped Standardize::do_forward(const torch::Tensor& z, const torch::Tensor& /*context*/) const {
  return map_rows(Direction::kForward, z);
}

Mapped Standardize::do_inverse(const torch::Tensor& x, const torch::Tensor& /*context*/) const {
  return map_rows(Direction::kInverse, x);
}

BasicMapped<ir::Value> Standardize::lower_row(Direction direction, const ir::Value& x,
                                              const ir::Value& /*context*/) const {
  return map_rows(direction, x);
}

}  // namespace dgm
