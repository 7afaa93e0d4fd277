#include "dgm/distributions/uniform.h"

#include "core/checks.h"
#include "distributions/formulas.h"

namespace dgm {

Uniform::Uniform(const torch::Tensor& low, const torch::Tensor& high) : Model(get_length("low", low), 0) {
  check_shape("high", high, {features()});
  check_all((low < high) & (high - low).isfinite(), "low and high must be finite, with low < high");
  low_ = register_buffer("low", low.detach().clone());
  high_ = register_buffer("high", high.detach().clone());
  match_options(low);
}

torch::Tensor Uniform::do_log_prob(const torch::Tensor& x, const torch::Tensor& /*context*/) const {
  return formulas::mask_support((x >= low_) & (x <= high_), x, -(high_ - low_).log()).sum(1);
}

torch::Tensor Uniform::do_from_noise(const torch::Tensor& noise, const torch::Tensor& /*context*/) const {
  return low_.lerp(high_, formulas::normal_cdf(noise));
}

std::shared_ptr<Module> Uniform::do_rebuild() const { return std::make_shared<Uniform>(low_, high_); }

}  // namespace dgm
