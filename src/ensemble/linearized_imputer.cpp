#include "ensemble/linearized_imputer.h"

namespace dgm {

using torch::Tensor;

// The map's derivative at 0 is 1.
Mapped linearize_features(const Standardize& linearizer, Direction direction, const Tensor& x) {
  const Tensor filled = x.nan_to_num(0);
  const auto [values, log_det] =
      direction == Direction::kForward ? linearizer.forward(filled) : linearizer.inverse(filled);
  return {values.to(x.dtype()).masked_fill(x.isnan(), std::nan("")), log_det.to(x.dtype())};
}

Tensor LinearizedImputer::map_features(Direction direction, const Tensor& x) const {
  return linearize_features(*linearizer_, direction, x.reshape({-1, features()})).value.view(x.sizes());
}

Tensor LinearizedImputer::compute_score(const Tensor& x, const Tensor& context, Scorer score) const {
  const Mapped linearized = linearize_features(*linearizer_, Direction::kForward, x);
  return score(linearized.value, context) + linearized.log_det;
}

Tensor LinearizedImputer::do_from_noise(const Tensor& noise, const Tensor& context) const {
  return map_features(Direction::kInverse, model_->from_noise(noise, context));
}

WeightedDraws LinearizedImputer::do_complete(const Tensor& x, const Tensor& noise,
                                             const Tensor& context) const {
  const WeightedDraws draws = model_->complete(map_features(Direction::kForward, x), noise, context);
  return {map_features(Direction::kInverse, draws.x), draws.log_weight};
}

Tensor LinearizedImputer::do_impute(const Tensor& x, const Tensor& context, const Tensor& noise) const {
  return map_features(Direction::kInverse,
                      model_->impute(map_features(Direction::kForward, x), context, noise));
}

}  // namespace dgm
