#include "factorized/embedded/feature_heads.h"

#include <algorithm>

#include "backends/tracing.h"
#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

constexpr double kUnknownAnchorPenalty = -30;

}  // namespace

using torch::Tensor;

FeatureHeads::FeatureHeads(const Variables& variables, int64_t components, bool is_causal,
                           const QuantileWarp& warp)
    : is_causal_(is_causal), warp_(&warp) {
  constexpr int64_t kMaxAnchors = 3;
  std::vector<int64_t> anchor_owners;
  for (int64_t i = 0; i < variables.features; ++i) {
    const Conditional conditional =
        Conditional::get_for_feature(variables, i, Conditional::mixture(components));
    conditionals_.push_back(conditional);
    first_parameters_.push_back(first_parameters_.back() + conditional.parameter_count());
    // Each anchor takes two components, and at most half of the components are anchored.
    if (!conditional.is_discrete())
      anchor_owners.insert(anchor_owners.end(), std::min(components / 4, kMaxAnchors), i);
    first_anchors_.push_back(std::ssize(anchor_owners));
  }
  anchor_owners_ = register_derived("anchor_owners", torch::tensor(anchor_owners, torch::kLong));
  anchors_ = register_exact("anchors", anchor_owners_.clone());
  const int64_t parameter_count = first_parameters_.back();
  InitScope::check_weight_limit(parameter_count);
  factors_ = make_factors({{{0, static_cast<int>(parameter_count)}}}, /*has_offsets=*/false);
  factor_indices_ =
      register_derived("indices", at::constant_pad_nd(torch::arange(parameter_count), {0, 1}).unsqueeze(0));
  gains_ = register_buffer("gains", torch::ones({parameter_count}));
  offset_sources_ = register_exact("offset_sources", torch::full({parameter_count}, -1, torch::kLong));
}

Tensor FeatureHeads::make_initial_outputs() const {
  return at::cat(
      std::vector(std::from_range, std::views::transform(conditionals_, &Conditional::make_initial_values)));
}

// A gain below 1 keeps gradient noise from moving a narrow component off its anchor.
void FeatureHeads::add_anchor(int64_t feature, int64_t component, int64_t anchor, bool is_exact,
                              const Tensor& outputs) {
  const int64_t logit = first_parameters_[feature] + component;
  const int64_t log_scale = logit + conditionals_[feature].size;
  const int64_t mean = log_scale + conditionals_[feature].size;
  offset_sources_[logit].fill_(2 * anchor + 1);
  offset_sources_[mean].fill_(2 * anchor);
  gains_[mean].fill_(is_exact ? 0 : 0.1);
  outputs[log_scale].fill_(is_exact ? -12 : -2.5);
  outputs[mean].fill_(0);
}

Tensor FeatureHeads::fit_marginals(const Tensor& x, const Tensor& tie_rates) {
  Tensor outputs = make_initial_outputs();
  for (const auto& [feature, conditional] : std::views::enumerate(conditionals_)) {
    const Tensor parameters = outputs.narrow(0, first_parameters_[feature], conditional.parameter_count());
    if (conditional.is_discrete()) {
      parameters.copy_(conditional.estimate_logits(drop_nans(x.select(1, feature).cpu())));
      continue;
    }
    const Tensor rates = tie_rates[feature].slice(0, 0, is_causal_ ? feature : count_features());
    const int64_t anchor_count = std::min(first_anchors_[feature + 1] - first_anchors_[feature],
                                          rates.count_nonzero().item<int64_t>());
    int64_t component = conditional.size - 2 * anchor_count;
    parameters.view({3, -1})
        .slice(1, 0, component)
        .copy_(Conditional::mixture(component).make_initial_values().view({3, -1}));
    for (int64_t anchor = first_anchors_[feature];
         const int64_t source : to_indices(std::get<1>(rates.topk(anchor_count)))) {
      for (const bool is_exact : {false, true}) add_anchor(feature, component++, anchor, is_exact, outputs);
      anchors_[anchor++].fill_(source);
    }
  }
  return outputs;
}

Tensor FeatureHeads::compute_offset_sources(const Tensor& known, int64_t first, int64_t end) const {
  if (first_anchors_[first] == first_anchors_[end] ||
      compute_constant([&] { return offset_sources_.max(); }).item<int64_t>() < 0)
    return {};
  const Tensor anchors = anchors_.slice(0, first_anchors_[first], first_anchors_[end]);
  const Tensor owners = anchor_owners_.slice(0, first_anchors_[first], first_anchors_[end]);
  const Tensor scores = known.t().index_select(0, anchors);
  const Tensor is_unknown = scores.isnan();
  const Tensor values =
      warp_->map_rows(Direction::kInverse, scores.masked_fill(is_unknown, 0), anchors).value;
  return at::stack({warp_->map_rows(Direction::kForward, values, owners).value,
                    is_unknown.to(known.dtype()) * kUnknownAnchorPenalty},
                   1)
      .flatten(0, 1)
      .t();
}

Tensor FeatureHeads::get_source_indices(int64_t first, int64_t end) const {
  return (offset_sources_.slice(0, first_parameters_[first], first_parameters_[end]) + 1 -
          2 * first_anchors_[first])
      .clamp(0, 2 * (first_anchors_[end] - first_anchors_[first]));
}

Tensor FeatureHeads::compute_offsets(const Tensor& known, int64_t first, int64_t end) const {
  const Tensor zeros = at::zeros_like(known.slice(1, 0, 1));
  const Tensor sources = compute_offset_sources(known, first, end);
  return sources.defined() ? concat_columns(zeros, sources).index_select(1, get_source_indices(first, end))
                           : zeros;
}

ir::Value FeatureHeads::lower_offsets(const ir::Value& known, int64_t first, int64_t end) const {
  std::vector<ir::Value> sources = {0.0};
  for (int64_t i = first_anchors_[first]; i < first_anchors_[end]; ++i) {
    const Tensor anchor = anchors_.narrow(0, i, 1);
    const Tensor owner = anchor_owners_.narrow(0, i, 1);
    if (anchor.equal(owner)) {
      sources.insert(sources.end(), 2, sources.front());
      continue;
    }
    const ir::Value score = known.index_select(1, anchor);
    const ir::Value value =
        warp_->lower_values(Direction::kInverse, score.masked_fill(isnan(score), 0), anchor).value;
    sources.push_back(warp_->lower_values(Direction::kForward, value, owner).value);
    sources.push_back(isnan(score) * kUnknownAnchorPenalty);
  }
  return ir::concat(sources).index_select(1, get_source_indices(first, end));
}

std::shared_ptr<const Factors> FeatureHeads::make_factors(const NetworkLayout& layout,
                                                          bool has_offsets) const {
  std::vector<Factors::Run> runs;
  for (const auto& run : conditionals_ | std::views::chunk_by(std::equal_to()))
    runs.push_back({run.front().get_score(), static_cast<int>(run.size())});
  return std::make_shared<const Factors>(Factors{layout, 1, std::move(runs), has_offsets});
}

Tensor FeatureHeads::make_factor_indices(int64_t input_count) const {
  const Tensor inputs = at::constant_pad_nd(torch::arange(input_count, offset_sources_.options()), {0, 1});
  return at::cat({inputs, offset_sources_ + input_count * (offset_sources_ >= 0)}).unsqueeze(0);
}

LayerSequence FeatureHeads::make_score_sequence() const {
  LayerSequence sequence;
  sequence.add_factors(factors_, factor_indices_, {}, {});
  return sequence;
}

void FeatureHeads::check_state() const {
  const auto check_range = [](std::string_view name, const Tensor& indices, int64_t low, int64_t end) {
    if (!((indices >= low) & (indices < end)).all().item<bool>())
      fail("each entry of {} must be at least {} and below {}", name, low, end);
  };
  check_range("offset_sources", offset_sources_, -1, 2 * first_anchors_.back());
  check_range("anchors", anchors_, 0, count_features());
}

}  // namespace dgm
