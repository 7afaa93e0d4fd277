#include "dgm/distributions/student_t.h"

#include <numbers>

#include "core/checks.h"
#include "distributions/formulas.h"

namespace dgm {

StudentT::StudentT(const torch::Tensor& degrees) : Model(get_length("degrees", degrees), 0) {
  check_all(degrees.log().isfinite(), "degrees of freedom must be positive and finite");
  log_degrees_ = register_parameter("log_degrees", degrees.detach().log());
  match_options(degrees);
}

torch::Tensor StudentT::do_log_prob(const torch::Tensor& x, const torch::Tensor& /*context*/) const {
  // For large ν the log-gamma difference suffers catastrophic cancellation in float32.
  const torch::Tensor nu_f64 = degrees().to(torch::kDouble);
  const torch::Tensor log_constant =
      ((nu_f64 + 1) / 2).lgamma() - (nu_f64 / 2).lgamma() - (std::numbers::pi * nu_f64).log() / 2;
  const torch::Tensor nu = degrees();
  return (log_constant.to(x.dtype()) - (nu + 1) / 2 * (x.square() / nu).log1p()).sum(1);
}

torch::Tensor StudentT::do_from_noise(const torch::Tensor& noise, const torch::Tensor& /*context*/) const {
  // Bailey's polar method, with the angle and the uniform variate derived from two normal variates.
  const std::vector<torch::Tensor> z = noise.chunk(2, 1);
  const torch::Tensor u = ((z[0].square() + z[1].square()) / degrees()).clamp_min(1e-20);
  return z[0] * (u.expm1() / u).sqrt();
}

std::shared_ptr<Module> StudentT::do_rebuild() const { return std::make_shared<StudentT>(degrees()); }

}  // namespace dgm
