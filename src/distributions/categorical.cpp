#include "dgm/distributions/categorical.h"

#include "backends/aten/tensor_formulas.h"
#include "core/checks.h"
#include "distributions/formulas.h"

namespace dgm {

Categorical::Categorical(const torch::Tensor& logits) : Model(1, 0) {
  check_positive("logit count", get_length("logits", logits));
  check_all(logits.to(torch::kDouble).logsumexp(0).isfinite(),
            "logits must be finite or -inf, and not all -inf");
  logits_ = register_parameter("logits", formulas::clamp_logits(logits));
  match_options(logits);
}

torch::Tensor Categorical::do_log_prob(const torch::Tensor& x, const torch::Tensor& /*context*/) const {
  return compute_log_density(scores::Categorical{static_cast<int>(logits_.size(0))}, logits_.view({1, -1, 1}),
                             x.t())
      .squeeze(0);
}

torch::Tensor Categorical::do_from_noise(const torch::Tensor& noise, const torch::Tensor& /*context*/) const {
  return formulas::sample_categorical(logits_.unsqueeze(1), noise.select(1, 0))
      .unsqueeze(1)
      .to(noise.dtype());
}

std::shared_ptr<Module> Categorical::do_rebuild() const { return std::make_shared<Categorical>(logits_); }

}  // namespace dgm
