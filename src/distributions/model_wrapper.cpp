#include "dgm/distributions/model_wrapper.h"

#include "core/rows.h"

namespace dgm {

using torch::Tensor;

Tensor ModelWrapper::training_score(const Tensor& x, const Tensor& context, const TrainingStep& step) const {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  return rows.unflatten(
      compute_score(rows.x, rows.context, [&](const Tensor& inner_x, const Tensor& inner_context) {
        return get_wrapped().training_score(inner_x, inner_context, step);
      }));
}

Tensor ModelWrapper::do_log_prob(const Tensor& x, const Tensor& context) const {
  return compute_score(x, context, [&](const Tensor& inner_x, const Tensor& inner_context) {
    return get_wrapped().log_prob(inner_x, inner_context);
  });
}

Tensor ModelWrapper::do_from_noise(const Tensor& noise, const Tensor& context) const {
  return get_wrapped().from_noise(noise.slice(1, 0, get_wrapped().noise_features()), context);
}

}  // namespace dgm
