// The counterfactuals of a BayesNet. Each node is a function of its parents and of independent noise.

#include <torch/utils.h>

#include "backends/aten/tensor_formulas.h"
#include "core/rows.h"
#include "dgm/factorized/bayes_net.h"
#include "distributions/formulas.h"

namespace dgm {
namespace {

using torch::Tensor;

/// Gaussian mixtures whose tensors are [nodes, components, rows]. Values are [nodes, 1, rows].
struct MixtureComponents {
  explicit MixtureComponents(const std::vector<Tensor>& raw)
      : weights(raw[0].softmax(1)), scales(to_scale(raw[1])), means(raw[2]) {}

  /// Returns the mass below `x` where `side` is 1, and above it where `side` is -1.
  Tensor compute_tail(const Tensor& x, const Tensor& side) const {
    return (weights * formulas::normal_cdf(side * (x - means) / scales)).sum(1, true);
  }
  /// Returns the range of the components' quantiles at the normal score `z`, which contains the mixture's.
  std::tuple<Tensor, Tensor> bracket_quantile(const Tensor& z) const {
    return (means + scales * z).aminmax(1, true);
  }

  Tensor weights, scales, means;
};

/// Returns the values that have the same quantiles under `to` as `x` has under `from`.
Tensor match_mixture_quantiles(const MixtureComponents& from, const MixtureComponents& to, const Tensor& x) {
  constexpr int kBisectionSteps = 32;
  // The smaller tail keeps its precision.
  const Tensor side = 1 - 2 * (from.compute_tail(x, at::ones_like(x)) > 0.5).to(x.dtype());
  const Tensor tail = from.compute_tail(x, side).clamp_min(1e-300);
  const Tensor z = side * at::special_ndtri(tail);
  auto [low, high] = to.bracket_quantile(z);
  for (int step = 0; step < kBisectionSteps; ++step) {
    const Tensor middle = (low + high) / 2;
    const Tensor is_too_low = side * (tail - to.compute_tail(middle, side)) > 0;
    low = at::where(is_too_low, middle, low);
    high = at::where(is_too_low, high, middle);
  }
  // A value whose tail underflows keeps its distance from the last quantile.
  const auto [min_value, max_value] = from.bracket_quantile(z);
  return (low + high) / 2 + x - x.clamp(min_value, max_value);
}

/// Returns the categories [rows] under the probabilities `to` [rows, categories], for noise that is drawn
/// given the outcome `x` [rows] under `from`. The noise is a quantile if `is_ordered`, and otherwise that of
/// the Gumbel-max model (Oberst and Sontag 2019).
Tensor match_categories(const Tensor& from, const Tensor& to, const Tensor& x, bool is_ordered,
                        const Generator& generator) {
  const Tensor observed = x.to(torch::kLong).unsqueeze(1);
  const auto draw_uniform = [&](int64_t width) {
    return formulas::normal_cdf(sample_noise({x.size(0), width}, from.options(), generator));
  };
  if (is_ordered) {
    const Tensor level = (from.cumsum(1) - from * draw_uniform(1)).gather(1, observed);
    return (to.cumsum(1).slice(1, 0, -1) < level).sum(1);
  }
  // Category k has the arrival time times[k] / p[k], and the earliest arrival is the outcome.
  const Tensor times =
      -from * draw_uniform(1).log() - draw_uniform(from.size(1)).log().scatter(1, observed, 0);
  return (times / to.clamp_min(1e-300)).argmin(1);
}

/// Returns the counterfactual values [1, rows] of a node whose parameters change from `from` to `to`.
Tensor transfer_values(const Conditional& conditional, const Tensor& from, const Tensor& to, const Tensor& x,
                       bool is_ordered, const Generator& generator) {
  if (conditional.is_discrete()) {
    const auto get_probabilities = [&](const Tensor& raw) {
      return conditional.compute_category_log_probs(raw[0].t()).exp();
    };
    return match_categories(get_probabilities(from), get_probabilities(to), x[0], is_ordered, generator)
        .to(x.dtype())
        .unsqueeze(0);
  }
  if (conditional.kind != Conditional::Kind::kMixture)
    return conditional.draw_values(to, conditional.recover_noise(from, x).unsqueeze(0));
  return match_mixture_quantiles(MixtureComponents(from.chunk(3, 1)), MixtureComponents(to.chunk(3, 1)),
                                 x.unsqueeze(1))
      .squeeze(1);
}

}  // namespace

Tensor BayesNet::compute_counterfactuals(const Tensor& x, const Tensor& context,
                                         const Intervention& intervention, const Generator& generator) const {
  check_query_values({.intervened = intervention.values});
  const torch::NoGradGuard no_grad;
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const Tensor new_context =
      intervention.context.defined() ? intervention.context.to(value_options()) : rows.context;
  std::vector<Tensor> factual_parameters;
  traverse_features(encode_inputs(rows.x, rows.context),
                    [&](const Group& /*group*/, const Tensor& raw) { factual_parameters.push_back(raw); });

  const Tensor factual = rows.x.t().to(torch::kDouble);
  const Tensor result = factual.clone();
  const Tensor inputs = encode_inputs(rows.x, new_context);
  auto next_parameters = factual_parameters.begin();
  traverse_features(inputs, [&](const Group& group, const Tensor& raw) {
    const Tensor& old_raw = *next_parameters++;
    for (const auto& [i, node] : std::views::enumerate(group.features)) {
      const Tensor value = result.narrow(0, node, 1);
      const Tensor from = old_raw.narrow(0, i, 1).to(torch::kDouble);
      const Tensor to = raw.narrow(0, i, 1).to(torch::kDouble);
      if (const auto found = intervention.values.find(node); found != intervention.values.end()) {
        value.fill_(found->second);
        continue;
      }
      if (from.equal(to)) continue;
      Tensor moved = transfer_values(group.conditional, from, to, value,
                                     std::ranges::contains(intervention.ordered_features, node), generator);
      if (std::ranges::contains(variables().gated, node)) {
        // An absent value says nothing about its noise.
        const Tensor fresh =
            group.conditional.draw_values(to, sample_noise({2, 1, to.size(2)}, to.options(), generator));
        moved = at::where(factual[node - 1] > 0, fresh, moved).masked_fill(result[node - 1] > 0, 0);
      }
      value.copy_(at::where((from == to).all(1), value, moved));
    }
    inputs.index_copy_(
        0, group.input_rows.flatten(),
        group.conditional.to_inputs(result.index_select(0, group.indices).to(inputs.dtype())).flatten(0, 1));
  });
  return rows.unflatten(result.t().to(rows.x.dtype()));
}

}  // namespace dgm
