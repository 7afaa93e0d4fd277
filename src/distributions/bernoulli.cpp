#include "dgm/distributions/bernoulli.h"

#include "backends/aten/tensor_formulas.h"
#include "core/checks.h"
#include "distributions/formulas.h"

namespace dgm {

Bernoulli::Bernoulli(const torch::Tensor& logits) : Model(get_length("logits", logits), 0) {
  check_all(~logits.isnan(), "logits must not be NaN");
  logits_ = register_parameter("logits", formulas::clamp_logits(logits));
  match_options(logits);
}

torch::Tensor Bernoulli::do_log_prob(const torch::Tensor& x, const torch::Tensor& /*context*/) const {
  return compute_log_density(scores::Bernoulli{}, logits_.view({-1, 1, 1}), x.t()).sum(0);
}

torch::Tensor Bernoulli::do_from_noise(const torch::Tensor& noise, const torch::Tensor& /*context*/) const {
  return formulas::sample_bernoulli(logits_, noise);
}

std::shared_ptr<Module> Bernoulli::do_rebuild() const { return std::make_shared<Bernoulli>(logits_); }

}  // namespace dgm
