#include "montecarlo/weighted_mean.h"

#include <cmath>

namespace dgm::montecarlo {

void WeightedMean::add(const torch::Tensor& values, const torch::Tensor& weights) {
  const torch::Tensor valid_values = weights.defined() ? values.masked_select(weights > 0) : values;
  const torch::Tensor valid_weights =
      weights.defined() ? weights.masked_select(weights > 0) : at::ones_like(values);
  moments_.add(at::stack({valid_values * valid_weights, valid_weights}).t());
  non_finite_sum_ += valid_values.masked_select(~valid_values.isfinite()).sum().item<double>();
}

double WeightedMean::get_mean() const {
  const torch::Tensor means = moments_.mean();
  return std::isfinite(non_finite_sum_) ? (means[0] / means[1]).item<double>() : non_finite_sum_;
}

double WeightedMean::get_std_error() const {
  const torch::Tensor gradient = torch::tensor({1.0, -get_mean()}, torch::kDouble) / moments_.mean()[1];
  return (gradient.dot(moments_.covariance().mv(gradient)) / get_count()).clamp_min(0).sqrt().item<double>();
}

}  // namespace dgm::montecarlo
