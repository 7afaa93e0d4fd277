#include "dgm/factorized/factorized.h"

#include <torch/utils.h>

#include <algorithm>
#include <cmath>

#include "backends/aten/tensor_formulas.h"
#include "backends/backend.h"
#include "backends/blocks.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "ir/lowering.h"

namespace dgm {

using torch::Tensor;

Factorized::Group Factorized::Group::slice(int64_t first, int64_t count) const {
  return {conditional,
          {features.begin() + first, features.begin() + first + count},
          indices.narrow(0, first, count),
          input_rows.narrow(0, first, count)};
}

Factorized::Factorized(Variables variables, Conditional real)
    : Model(std::move(variables)), real_(real), input_offsets_{context()} {
  if (real.is_discrete()) fail<UsageError>("real must be a continuous conditional, but is categorical");
  for (int64_t i = 0; i < features(); ++i) {
    input_offsets_.push_back(input_offsets_.back() + get_conditional(i).input_count());
    parameter_count_ += get_conditional(i).parameter_count();
  }
  check_between("the total parameter count of the conditionals", parameter_count_, 1, 100'000'000);
}

const Factorized::Group& Factorized::add_group(std::vector<int64_t> members) {
  const Conditional conditional = get_conditional(members.front());
  std::vector<int64_t> offsets;
  for (const int64_t feature : members) offsets.push_back(get_input_offset(feature));
  const std::string name = fmt::format("group{}", groups_.size());
  Tensor indices = register_derived(name + "_features", torch::tensor(members));
  Tensor rows = register_derived(
      name + "_inputs", torch::tensor(offsets).unsqueeze(1) + torch::arange(conditional.input_count()));
  return groups_.emplace_back(conditional, std::move(members), std::move(indices), std::move(rows));
}

void Factorized::initialize(const Tensor& x, const Tensor& context) {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  const std::vector<Tensor> biases = get_output_biases();
  for (int64_t i = 0; i < features(); ++i) {
    const Conditional conditional = get_conditional(i);
    if (conditional.is_discrete() && !biases[i].any().item<bool>())
      biases[i].copy_(conditional.estimate_logits(rows.x.select(1, i)));
  }
}

Tensor Factorized::allocate_inputs(const Tensor& reference, const Tensor& context) const {
  const Tensor zeros =
      reference.new_zeros({get_input_offset(features()) + 1 - get_input_offset(0), reference.size(0)});
  return context.defined() ? at::cat({context.t(), zeros}) : zeros;
}

Tensor Factorized::encode_inputs(const Tensor& x, const Tensor& context) const {
  Tensor inputs = allocate_inputs(x, context);
  const Tensor by_feature = x.t().contiguous();
  for (const Group& group : groups_) {
    const Tensor values = by_feature.index_select(0, group.indices);
    inputs.index_copy_(0, group.input_rows.flatten(), group.conditional.to_inputs(values).flatten(0, 1));
  }
  return inputs;
}

Tensor Factorized::do_log_prob(const Tensor& x, const Tensor& context) const {
  if (gated_mask().defined()) return do_log_prob_by_feature(x, context).sum(1);
  LayerSequence sequence;
  lower_factors(sequence);
  return compute_log_det(sequence, x, encode_inputs(x, context).t());
}

Tensor Factorized::do_log_prob_by_feature(const Tensor& x, const Tensor& context) const {
  LayerSequence sequence;
  lower_factors(sequence);
  return mask_absent_features(x, run_layers(sequence, x, encode_inputs(x, context).t()).value);
}

ir::Value Factorized::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  LayerSequence sequence;
  lower_factors(sequence);
  const ir::Value inputs = ir::concat({{context, one_hot_encode(x, variables().categories), 0.0}});
  return mask_absent_features(x, run_layers(sequence, x, inputs, weight_dtype()).value).sum(1);
}

ir::Value Factorized::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  std::vector<ir::Value> x(features());
  std::vector<ir::Value> inputs(get_input_offset(features()) + 1, 0.0);
  const auto set_inputs = [&](int64_t first, const ir::Value& values) {
    for (int64_t i = 0; i < values.size(); ++i) inputs[first + i] = values[i];
  };
  set_inputs(0, context);
  lower_traversal(inputs, [&](int64_t feature, const ir::Value& raw) {
    x[feature] = get_conditional(feature).lower_draw(raw, noise[feature], noise[features() + feature]);
    if (gated_mask().defined() && gated_mask()[feature].item<bool>())
      x[feature] = x[feature].masked_fill(x[feature - 1], 0);
    set_inputs(get_input_offset(feature),
               one_hot_encode(x[feature], {variables().get_category_count(feature)}));
  });
  return ir::concat(x);
}

WeightedDraws Factorized::draw_block(const FixedValues& fixed, const Tensor& noise,
                                     const Tensor& context) const {
  const Tensor noise_pairs = noise.t().contiguous().unflatten(0, {2, features()});
  const Tensor inputs = allocate_inputs(noise, context);
  const Tensor x = at::zeros_like(noise_pairs[0]);
  const Tensor is_missing = fixed.evidence.defined() ? fixed.evidence.isnan().t() : Tensor();
  const std::vector<double> always_missing =
      is_missing.defined() ? to_vector(is_missing.all(1)) : std::vector(features(), 1.0);
  const Tensor terms = is_missing.defined() ? at::zeros_like(x) : Tensor();

  traverse_features(inputs, [&](const Group& group, const Tensor& raw) {
    Tensor values = group.conditional.draw_values(raw, noise_pairs.index_select(1, group.indices));
    for (int64_t i = 0; i < std::ssize(group.features); ++i) {
      const int64_t feature = group.features[i];
      if (const auto it = fixed.interventions.find(feature); it != fixed.interventions.end()) {
        values[i].fill_(it->second);
      } else if (always_missing[feature] == 0) {
        const Tensor value = values.narrow(0, i, 1);
        value.copy_(at::where(is_missing[feature], value, fixed.evidence.select(1, feature)));
        terms[feature].copy_(
            compute_log_density(group.conditional.get_score(), raw.narrow(0, i, 1), value)[0]);
      }
    }
    if (gated_mask().defined()) {
      const Tensor gates = x.index_select(0, (group.indices - 1).clamp_min(0));
      values = values.masked_fill(
          (gates > 0).logical_and(gated_mask().index_select(0, group.indices).unsqueeze(1)), 0);
    }
    x.index_copy_(0, group.indices, values);
    inputs.index_copy_(0, group.input_rows.flatten(), group.conditional.to_inputs(values).flatten(0, 1));
  });
  const Tensor rows = x.t().contiguous();
  return {rows, terms.defined() ? mask_absent_features(rows, terms.masked_fill(is_missing, 0).t()).sum(1)
                                : at::zeros_like(x[0])};
}

WeightedDraws Factorized::draw_in_blocks(const FixedValues& fixed, const Tensor& noise,
                                         const Tensor& context) const {
  const torch::NoGradGuard no_grad;
  // Each row needs memory for the hidden units and a few features' parameters.
  const Tensors draws =
      compute_in_blocks(noise, 128 + parameter_count_ / 64, [&](int64_t first, int64_t end) {
        const at::AutoDispatchBelowADInplaceOrView no_view_tracking;  // dozens of views per feature
        const auto slice_block = [&](const Tensor& tensor) { return slice_rows(tensor, first, end); };
        const WeightedDraws block = draw_block({slice_block(fixed.evidence), fixed.interventions},
                                               slice_block(noise), slice_block(context));
        return Tensors{block.x, block.log_weight};
      });
  return {draws[0], draws[1]};
}

WeightedDraws Factorized::do_complete(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  return complete_by_rows(x, noise, context,
                          [this](const Tensor& evidence, const Tensor& row_noise, const Tensor& row_context) {
                            return draw_in_blocks({evidence, {}}, row_noise, row_context);
                          });
}

WeightedDraws Factorized::do_weighted_from_noise(const Query& query, const Tensor& noise,
                                                 const Tensor& context) const {
  if (!query.intervened.empty() && !supports_interventions())
    fail<UsageError>("{} does not support interventions, which require a graph; use bayes-net", name());
  check_query_values(query);
  const Tensor evidence =
      query.given.empty() ? Tensor()
                          : query.make_given_row(features()).to(noise.options()).expand({noise.size(0), -1});
  return draw_in_blocks({evidence, query.intervened}, noise, context);
}

Tensor Factorized::do_from_noise(const Tensor& noise, const Tensor& context) const {
  return do_weighted_from_noise({}, noise, context).x;
}

}  // namespace dgm
