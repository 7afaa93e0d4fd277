// The ATen back end: the formulas on torch::Tensor. Arrays are [units, rows], as in the CPU back end.

#include <array>
#include <limits>
#include <numbers>

#include "backends/adam_coefficients.h"
#include "backends/aten/network_pass.h"
#include "backends/aten/tensor_formulas.h"
#include "backends/backend.h"
#include "ir/formulas/columns.h"

namespace dgm {
namespace aten {
namespace {

using torch::Tensor;

Tensor stop_gradient(const Tensor& x) { return x.detach(); }

/// Always false: reading `condition` would synchronize with the device, and a trace would freeze the result.
bool is_all_true(const Tensor& /*condition*/) { return false; }

#include "ir/formulas/all-inl.h"

/// `raw` is [features, parameters, rows]; each coefficient is [features, rows].
template <class Formula>
auto get_coefficients(const Formula& /*map*/, Direction /*direction*/, const Tensor& raw,
                      const Tensor& /*point*/) {
  std::array<Tensor, Formula::parameters()> values;
  for (int i = 0; i < Formula::parameters(); ++i) values[i] = raw.select(1, i);
  return values;
}

SplineBin<Tensor> get_coefficients(const maps::Spline& spline, Direction direction, const Tensor& raw,
                                   const Tensor& point) {
  const int64_t bins = spline.bins;
  const auto compute_knots = [&](int64_t first) {
    const Tensor sums =
        at::constant_pad_nd(compute_bin_weight(raw.narrow(1, first, bins)).cumsum(1), {0, 0, 1, 0});
    return (sums / sums.narrow(1, bins, 1) * 2 - 1) * spline.bound;
  };
  const Tensor xs = compute_knots(0);
  const Tensor ys = compute_knots(bins);
  const Tensor raw_slopes = raw.slice(1, 2 * bins);
  const Tensor slopes = spline.circular ? at::cat({raw_slopes.slice(1, bins - 1), raw_slopes}, 1)
                                        : at::constant_pad_nd(raw_slopes, {0, 0, 1, 1});
  const Tensor inner = (direction == Direction::kForward ? xs : ys).narrow(1, 1, bins - 1);
  const Tensor low = (inner <= wrap_if_circular(spline, point).unsqueeze(1)).sum(1, true);
  const Tensor high = low + 1;
  const auto gather = [](const Tensor& source, const Tensor& index) {
    return source.gather(1, index).squeeze(1);
  };
  return {gather(xs, low),  gather(xs, high),    gather(ys, low),
          gather(ys, high), gather(slopes, low), gather(slopes, high)};
}

std::array<Tensor, 8> get_coefficients(const scores::Spline& score, Direction direction, const Tensor& raw,
                                       const Tensor& x) {
  const Tensor point = standardize(x, bound_log_scale(raw.select(1, 0)), raw.select(1, 1));
  const auto [x0, x1, y0, y1, raw0, raw1] = get_coefficients(score.map, direction, raw.slice(1, 2), point);
  return {raw.select(1, 0), raw.select(1, 1), x0, x1, y0, y1, raw0, raw1};
}

template <class Formula>
Tensor evaluate_score(const Formula& score, const Tensor& raw, const Tensor& x) {
  return forward(score, x, get_coefficients(score, Direction::kForward, raw, x)).value;
}

Tensor evaluate_score(scores::Mixture /*score*/, const Tensor& raw, const Tensor& x) {
  const std::vector<Tensor> part = raw.chunk(3, 1);
  return (part[0].log_softmax(1) + compute_component_log_prob(x.unsqueeze(1), part[1], part[2])).logsumexp(1);
}

Tensor evaluate_score(scores::Categorical score, const Tensor& raw, const Tensor& x) {
  const Tensor category = x.detach().to(torch::kLong).clamp(0, score.categories - 1);
  const Tensor log_prob = raw.log_softmax(1).take_along_dim(category.unsqueeze(1), 1).squeeze(1);
  return where(category == x, log_prob, x * 0 - std::numeric_limits<double>::infinity());
}

template <class Formula>
Mapped apply_elementwise(const Formula& map, Direction direction, const Tensor& x, const Tensor& outputs) {
  const Tensor raw = map.parameters() > 0 ? outputs.unflatten(0, {x.size(0), map.parameters()}) : Tensor();
  const auto values = get_coefficients(map, direction, raw, x);
  return direction == Direction::kForward ? evaluate<Direction::kForward>(map, x, values)
                                          : evaluate<Direction::kInverse>(map, x, values);
}

template <class Formula>
Mapped apply_formula(const Formula& map, Direction direction, const Tensor& x, const Tensor& outputs) {
  const Mapped y = apply_elementwise(map, direction, x, outputs);
  return {y.value, y.log_det.sum(0)};
}

template <IsVectorMap Formula>
Mapped apply_formula(const Formula& stack, Direction direction, const Tensor& x, const Tensor& outputs) {
  constexpr auto kSignature = Formula::kSignature;
  const auto features = static_cast<int>(x.size(0));
  std::vector<Tensor> parameters = outputs.split(kSignature.parameters(features));
  if (direction == Direction::kInverse) std::ranges::reverse(parameters);
  Mapped y{x, at::zeros_like(x.select(0, 0))};
  for (const Tensor& raw : parameters) {
    std::vector<Tensor> vectors = {kSignature.centered ? y.value - raw.narrow(0, 0, features) : y.value};
    for (int j = 0; j < kSignature.vectors; ++j) vectors.push_back(raw.narrow(0, j * features, features));
    std::array<Tensor, kSignature.inputs()> inputs;
    auto input = inputs.begin();
    for (const auto [a, b] : kSignature.dot_pairs) *input++ = (vectors[a] * vectors[b]).sum(0);
    for (int k = 0; k < kSignature.scalars; ++k) *input++ = raw.select(0, kSignature.vectors * features + k);
    const auto update = direction == Direction::kForward ? forward(stack, features, inputs)
                                                         : inverse(stack, features, inputs);
    for (size_t j = 0; j < update.coefficients.size(); ++j)
      y.value = y.value + update.coefficients[j] * vectors[kSignature.basis[j]];
    y.log_det = y.log_det + update.log_det;
  }
  return y;
}

Tensor concat_rows(const Tensor& top, const Tensor& bottom) {
  return !top.defined() || top.size(0) == 0 ? bottom : at::cat({top, bottom});
}

Mapped apply_op(const Backend& backend, const LayerSequence& sequence, const ops::ApplyLayer& op,
                const Tensor& x, const Tensor& context) {
  const LayerSpec& spec = *op.spec;
  const bool is_forward = op.direction == Direction::kForward;
  const int stages = spec.layout.stages();
  const Tensor layer_context = spec.context > 0 ? context : Tensor();
  const std::span weights = std::span(sequence.parameters).subspan(op.first_parameter);
  if (!is_forward && !torch::GradMode::is_enabled()) {
    if (std::optional<Mapped> inverse = backend.invert_layer(spec, weights, x, layer_context))
      return *inverse;
  }
  NetworkPass network(spec.layout, weights, std::span(sequence.constants).subspan(op.first_mask));
  Mapped result{x.narrow(0, 0, spec.feature_starts.front()), {}};
  for (int s = 0, count = is_forward ? stages : 1; s < stages; s += count) {
    const Tensor outputs =
        network.run_stages(concat_rows(layer_context, is_forward ? x : result.value), s, s + count);
    const Tensor part = x.slice(0, spec.feature_starts[s], spec.feature_starts[s + count]);
    const Mapped y = backend.apply_map(spec.map, op.direction, part, outputs);
    result = {concat_rows(result.value, y.value),
              result.log_det.defined() ? result.log_det + y.log_det : y.log_det};
  }
  return result;
}

Mapped apply_op(const Backend& /*backend*/, const LayerSequence& sequence, const ops::ScoreFactors& op,
                const Tensor& x, const Tensor& context) {
  const Factors& factors = *op.spec;
  const Tensor& indices = sequence.constants[op.indices];
  const int64_t input_count = factors.layout.width(0);
  const Tensor columns = indices.slice(1, 0, input_count);
  NetworkPass network(factors.layout, std::span(sequence.parameters).subspan(op.first_parameter),
                      std::span(sequence.constants).subspan(op.indices + 1),
                      NetworkPass::Copies{0, factors.copies});
  Tensor outputs = network.run_stages(
      context.index_select(0, columns.flatten()).unflatten(0, columns.sizes()), 0, factors.layout.stages());
  if (factors.has_offsets) {
    const Tensor entries = indices.slice(1, input_count + 1) + 1;
    outputs = outputs + at::constant_pad_nd(context, {0, 0, 1, 0})
                            .index_select(0, entries.flatten())
                            .unflatten(0, entries.sizes());
  }
  Tensor first = indices.narrow(1, input_count, 1);
  std::vector<Tensor> features;
  std::vector<Tensor> terms;
  for (const auto& [score, count] : factors.runs) {
    const int64_t parameters = count_score_parameters(score);
    const Tensor raw =
        outputs.slice(1, 0, count * parameters).unflatten(1, {count, parameters}).flatten(0, 1);
    features.push_back((first + torch::arange(count, first.options())).flatten());
    terms.push_back(compute_log_density(score, raw, x.index_select(0, features.back())));
    outputs = outputs.slice(1, count * parameters);
    first = first + count;
  }
  const Tensor log_probs = at::cat(terms);
  return {x.index_copy(0, at::cat(features), log_probs), log_probs.sum(0)};
}

Mapped apply_op(const Backend& /*backend*/, const LayerSequence& sequence, const ops::Permute& op,
                const Tensor& x, const Tensor& /*context*/) {
  const Tensor& order = sequence.constants[op.order];
  return {x.index_select(0, op.direction == Direction::kForward ? order : order.argsort()), {}};
}

}  // namespace
}  // namespace aten

torch::Tensor to_log_scale(const torch::Tensor& raw) { return aten::bound_log_scale(raw); }

Mapped map_elements(const Map& map, Direction direction, const torch::Tensor& x) {
  return std::visit([&](const auto& formula) { return aten::apply_elementwise(formula, direction, x, {}); },
                    map);
}

torch::Tensor compute_log_density(const Score& score, const torch::Tensor& raw, const torch::Tensor& x) {
  return std::visit([&](const auto& formula) { return aten::evaluate_score(formula, raw, x); }, score);
}

const Backend& get_aten_backend() {
  static const Backend backend;
  return backend;
}

Mapped Backend::run(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
                    bool /*needs_value*/) const {
  const torch::Tensor context_t = context.defined() ? context.t() : context;
  torch::Tensor state = x.t().contiguous();
  torch::Tensor log_det = torch::zeros_like(state.select(0, 0));
  for (const LayerOp& any_op : sequence.ops) {
    const Mapped y = std::visit(
        [&](const auto& op) { return aten::apply_op(*this, sequence, op, state, context_t); }, any_op);
    state = y.value;
    if (y.log_det.defined()) log_det = log_det + y.log_det;
  }
  return {state.t().contiguous(), log_det};
}

Mapped Backend::apply_map(const AnyMap& map, Direction direction, const torch::Tensor& x,
                          const torch::Tensor& raw) const {
  return visit_map(map, [&](const auto& formula) { return aten::apply_formula(formula, direction, x, raw); });
}

torch::Tensor Backend::apply_affine(const torch::Tensor& bias, const torch::Tensor& weight,
                                    const torch::Tensor& x, std::optional<Activation> activation) const {
  const torch::Tensor sums = weight.dim() == 2 ? at::addmm(bias, weight, x) : at::baddbmm(bias, weight, x);
  return activation ? aten::activate(*activation, sums) : sums;
}

// A dense product, since the backward pass of LibTorch's embedding_bag is not differentiable.
torch::Tensor Backend::sum_embeddings(const torch::Tensor& table, const torch::Tensor& indices,
                                      const torch::Tensor& weights) const {
  return weights.new_zeros({weights.size(0), table.size(0)}).scatter_add(1, indices, weights).mm(table);
}

torch::Tensor Backend::sample_categories(const torch::Tensor& logits, const torch::Tensor& uniform) const {
  // Scaled by the last sum, so that rounding never selects a category of probability 0.
  const torch::Tensor sums = logits.softmax(-2).cumsum(-2);
  return (sums < (uniform * sums.select(-2, -1)).unsqueeze(-2)).sum(-2);
}

Mapped Backend::standardize(const StandardizeParameters& parameters, Direction direction,
                            const torch::Tensor& x) const {
  const auto formula = std::make_from_tuple<column_formulas::StandardizeFormula<torch::Tensor>>(parameters);
  return direction == Direction::kForward ? Mapped{formula.unstandardize(x), {}} : formula.standardize(x);
}

void Backend::update_adamw(AdamwState& state, const std::vector<torch::Tensor>& gradients,
                           const torch::Tensor& loss) const {
  const torch::Tensor norm = at::stack(at::_foreach_norm(gradients)).norm().to(torch::kFloat);
  const torch::Tensor has_failed = (norm + loss).isfinite().logical_not();
  const torch::Tensor skipped = has_failed.to(torch::kFloat);
  state.step_count.add_(1).sub_(skipped);
  state.statistics.add_(
      at::stack({at::ones_like(skipped), skipped, loss.masked_fill(has_failed, 0).squeeze()}));

  const torch::Tensor gradient_divisor = (norm / state.clip_norm).clamp_min(1);
  const auto update_range = [&](size_t first, size_t count, double decay) {
    if (count == 0) return;
    const auto slice = [&](at::TensorList tensors) { return tensors.slice(first, count); };
    at::_fused_adamw_(slice(state.parameters), slice(gradients), slice(state.first_moments),
                      slice(state.second_moments), {}, std::vector(count, state.step_count),
                      state.learning_rate, AdamCoefficients::kBeta1, AdamCoefficients::kBeta2, decay,
                      AdamCoefficients::kEpsilon, /*amsgrad=*/false, /*maximize=*/false,
                      /*grad_scale=*/gradient_divisor,
                      /*found_inf=*/skipped);
  };
  update_range(0, state.decayed_count, state.weight_decay);
  update_range(state.decayed_count, gradients.size() - state.decayed_count, 0);
}

}  // namespace dgm
