#include "dgm/factorized/conditional.h"

#include <numbers>

#include "backends/aten/tensor_formulas.h"
#include "core/checks.h"
#include "dgm/bijections/amortized.h"
#include "distributions/formulas.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Applies `spline` to `z`, flattened to one value per row so that all nodes share one kernel call.
Tensor apply_spline(const maps::Spline& spline, Direction direction, const Tensor& raw, const Tensor& z) {
  Amortized layer(spline, 1);
  layer.to(z.device(), z.scalar_type());
  const Tensor values = z.reshape({-1, 1});
  const Tensor parameters = raw.transpose(0, 1).flatten(1).t();
  return (direction == Direction::kForward ? layer.forward(values, parameters)
                                           : layer.inverse(values, parameters))
      .value.view_as(z);
}

}  // namespace

Conditional Conditional::mixture(int64_t components) {
  check_between("components", components, 1, scores::Mixture::kMaxComponents);
  return {Kind::kMixture, components};
}

Conditional Conditional::spline(int64_t bins) {
  check_between("bins", bins, 2, maps::Spline::kMaxBins);
  return {Kind::kSpline, bins};
}

Conditional Conditional::categorical(int64_t categories) {
  check_between("categories", categories, 2, Variables::kMaxCategories);
  return {categories == 2 ? Kind::kBernoulli : Kind::kCategorical, categories};
}

Conditional Conditional::get_for_feature(const Variables& variables, int64_t feature,
                                         const Conditional& real) {
  const int64_t categories = variables.get_category_count(feature);
  return categories > 0 ? categorical(categories) : real;
}

Score Conditional::get_score() const {
  const auto count = static_cast<int>(size);
  switch (kind) {
    case Kind::kLinear:
    case Kind::kGaussian:
      return scores::Gaussian{.bounded = kind == Kind::kGaussian};
    case Kind::kMixture:
      return scores::Mixture{count};
    case Kind::kSpline:
      return scores::Spline{{.bins = count}};
    case Kind::kBernoulli:
      return scores::Bernoulli{};
    default:
      return scores::Categorical{count};
  }
}

Tensor Conditional::make_initial_values() const {
  if (kind != Kind::kMixture || size == 1) return torch::zeros({parameter_count()});
  // Means at the normal's quantiles break the symmetry, and the mixture approximates N(0, 1).
  const Tensor quantiles = at::special_ndtri((torch::arange(size) + 0.5) / size);
  return at::cat({torch::zeros({size}), torch::full({size}, -0.5), 0.8 * quantiles});
}

Tensor Conditional::estimate_logits(const Tensor& x) const {
  const Tensor codes = x.clamp(0, size - 1);
  if (kind == Kind::kBernoulli) return ((codes.sum(0, true) + 0.5) / (x.size(0) + 1)).logit();
  const Tensor logits = (codes.to(torch::kLong).bincount({}, size) + 0.5).log();
  return logits - logits.mean();
}

Tensor Conditional::draw_values(const Tensor& raw, const Tensor& noise) const {
  const Tensor z = noise[0];
  if (kind == Kind::kBernoulli) return formulas::sample_bernoulli(raw.squeeze(1), z);
  if (kind == Kind::kCategorical) return formulas::sample_categorical(raw, z).to(z.dtype());
  if (kind == Kind::kLinear) return raw.select(1, 1) + raw.select(1, 0).exp() * z;
  if (kind == Kind::kGaussian) return raw.select(1, 1) + to_scale(raw.select(1, 0)) * z;
  if (kind == Kind::kSpline) {
    return raw.select(1, 1) +
           to_scale(raw.select(1, 0)) * apply_spline(std::get<scores::Spline>(get_score()).map,
                                                     Direction::kInverse, raw.slice(1, 2), z);
  }
  const std::vector<Tensor> parts = raw.chunk(3, 1);
  const Tensor component = formulas::sample_categorical(parts[0], noise[1]).unsqueeze(1);
  return parts[2].gather(1, component).squeeze(1) + to_scale(parts[1].gather(1, component).squeeze(1)) * z;
}

Tensor Conditional::recover_noise(const Tensor& raw, const Tensor& x) const {
  const Tensor z =
      (x - raw.select(1, 1)) / (kind == Kind::kLinear ? raw.select(1, 0).exp() : to_scale(raw.select(1, 0)));
  return kind == Kind::kSpline ? apply_spline(std::get<scores::Spline>(get_score()).map, Direction::kForward,
                                              raw.slice(1, 2), z)
                               : z;
}

ir::Value Conditional::lower_draw(const ir::Value& raw, const ir::Value& noise,
                                  const ir::Value& component_noise) const {
  if (kind == Kind::kBernoulli) return normal_cdf(-noise) <= sigmoid(raw);
  if (kind == Kind::kCategorical) return sample_categorical(raw, noise);
  if (kind == Kind::kMixture) {
    const ir::Value component = sample_categorical(raw.slice(1, 0, size), component_noise);
    return take(raw.slice(1, 2 * size), component) +
           exp(to_log_scale(take(raw.slice(1, size), component))) * noise;
  }
  ir::Value z = noise;
  if (kind == Kind::kSpline) {
    Amortized spline(std::get<scores::Spline>(get_score()).map, 1);
    spline.to(torch::kDouble);
    z = spline.lower_row(Direction::kInverse, noise, raw.slice(1, 2)).value;
  }
  const Tensor offsets = torch::arange(noise.size()) * parameter_count();
  const ir::Value raw_scale = raw.index_select(1, offsets);
  return raw.index_select(1, offsets + 1) +
         exp(kind == Kind::kLinear ? raw_scale : to_log_scale(raw_scale)) * z;
}

Tensor Conditional::compute_category_log_probs(const Tensor& raw) const {
  return (kind == Kind::kBernoulli ? at::constant_pad_nd(raw, {1, 0}) : raw).log_softmax(-1);
}

std::pair<Tensor, Tensor> Conditional::compute_quadrature(const Tensor& raw) const {
  if (is_discrete()) {
    const Tensor weights = compute_category_log_probs(raw).exp();
    return {torch::arange(size, raw.options()).expand_as(weights), weights};
  }
  // The three-point Gauss-Hermite rule for each component, which is exact up to degree 5.
  const Tensor nodes = torch::tensor({-std::numbers::sqrt3, 0.0, std::numbers::sqrt3}, raw.options());
  const Tensor weights = torch::tensor({1.0 / 6, 2.0 / 3, 1.0 / 6}, raw.options());
  const std::vector<Tensor> parts = raw.unsqueeze(2).chunk(3, 1);
  return {(parts[2] + to_scale(parts[1]) * nodes).flatten(1), (parts[0].softmax(1) * weights).flatten(1)};
}

Tensor Conditional::to_inputs(const Tensor& x) const {
  return is_discrete() ? formulas::to_indicators(x, size) : x.unsqueeze(1);
}

}  // namespace dgm
