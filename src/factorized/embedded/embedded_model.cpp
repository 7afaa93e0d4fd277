#include "dgm/factorized/embedded_model.h"

#include <torch/utils.h>

#include <algorithm>

#include "backends/aten/network_pass.h"
#include "backends/backend.h"
#include "backends/blocks.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "distributions/ties.h"
#include "factorized/embedded/feature_embedding.h"
#include "factorized/embedded/feature_heads.h"
#include "factorized/embedded/quantile_warp.h"
#include "ir/lowering.h"

namespace dgm {

using torch::Tensor;

EmbeddedModel::EmbeddedModel(Variables variables, int64_t components, NetworkOptions options, bool is_masked)
    : Model(std::move(variables)),
      components_(components),
      options_(std::move(options)),
      is_masked_(is_masked),
      warp_(add_child("warp", std::make_shared<QuantileWarp>(this->variables()))),
      heads_(add_child("heads",
                       std::make_shared<FeatureHeads>(this->variables(), components, is_masked, *warp_))),
      is_initialized_(register_exact("initialized", torch::zeros({}, torch::kBool))) {
  if (options_.hidden.empty()) fail<UsageError>("hidden must have at least one width, that of the embedding");
  check_between("each entry of hidden", options_.hidden.front(), 1, 1 << 20);
  for (int64_t i = 0; i < features(); ++i) {
    if (!std::ranges::contains(this->variables().gated, i)) cells_.push_back({i, i});
    ++cells_.back().end;
  }

  // Without a context, the first cell of several has no inputs.
  const int64_t width = options_.hidden.front();
  const std::vector<Cell> stages = is_masked ? cells_ : std::vector<Cell>{{0, features()}};
  const int64_t empty_count = context() == 0 && stages.size() > 1 ? 1 : 0;
  const auto get_first_unit = [&](int64_t stage) {
    const int64_t stage_count = std::ssize(stages) - empty_count;
    return (width * std::max<int64_t>(stage - empty_count, 0) + stage_count - 1) / stage_count;
  };
  std::vector<int> inputs, outputs;
  std::vector<int64_t> first_units;
  for (const auto& [stage, cell] : std::views::enumerate(stages)) {
    inputs.push_back(static_cast<int>(get_first_unit(stage + 1) - get_first_unit(stage)));
    outputs.push_back(
        static_cast<int>(heads_->get_first_parameter(cell.end) - heads_->get_first_parameter(cell.first)));
    first_units.resize(cell.end, is_masked ? get_first_unit(stage + 1) : 0);
  }
  embedding_ =
      add_child("embedding", std::make_shared<FeatureEmbedding>(this->variables(), width, first_units));
  const NetworkOptions layers{{options_.hidden.begin() + 1, options_.hidden.end()}, options_.activation};
  network_ = add_child("network", std::make_shared<MaskedNetwork>(inputs, outputs, layers));
  // The default scale would leave a deep network almost linear at first.
  for (int layer = 0; layer + 1 < network_->layout().layers(); ++layer)
    network_->weights()[2 * layer].detach().mul_(2);
  network_->weights().back().detach().copy_(heads_->make_initial_outputs());
  factors_ = heads_->make_factors(network_->layout(), /*has_offsets=*/true);
}

void EmbeddedModel::initialize(const Tensor& x, const Tensor& context) {
  const Rows rows("x", x, features(), context, this->context(), value_options());
  if (is_initialized_.item<bool>() || rows.x.size(0) == 0) return;
  const torch::NoGradGuard no_grad;
  const Tensor known = hide_absent_features(rows.x);
  constexpr double kTieTolerance = 0.02;  // features have about unit scale
  std::vector<int64_t> categories = variables().categories;
  categories.resize(features());
  const Tensor reals = known.masked_fill(torch::tensor(categories).to(known.device()) > 0, std::nan(""));
  const Tensor tie_rates = compute_tie_rates(reals, kTieTolerance);
  warp_->fit(known);
  network_->weights().back().copy_(heads_->fit_marginals(known, tie_rates));
  fit_cell_order(rows.x);
  is_initialized_.fill_(true);
}

template <class N>
BasicMapped<N> EmbeddedModel::warp_features(const N& x) const {
  const auto [scores, log_slopes] = warp_->map_features(Direction::kForward, x);
  return {scores, log_slopes.masked_fill(isnan(hide_absent_features(x)), 0)};
}

template Mapped EmbeddedModel::warp_features(const Tensor&) const;

std::vector<int64_t> EmbeddedModel::get_cell_order() const {
  return {std::from_range, std::views::iota(int64_t{0}, std::ssize(cells_))};
}

std::vector<Tensor> EmbeddedModel::compute_network_weights() const {
  std::vector<Tensor> weights = network_->weights();
  weights.end()[-2] = weights.end()[-2] * heads_->gains().unsqueeze(1);
  weights.back() = weights.back() * heads_->gains();
  return weights;
}

Tensor EmbeddedModel::sum_embeddings(const Tensor& table, const Tensor& known, const Tensor& context) const {
  return embedding_->embed_features(table, known) + embedding_->embed_context(context);
}

Tensor EmbeddedModel::score_features(const Tensor& x, const Tensor& known, const Tensor& context) const {
  LayerSequence sequence;
  sequence.add_factors(factors_, heads_->make_factor_indices(embedding_->width()), compute_network_weights(),
                       network_->masks());
  const Tensor inputs = concat_columns(at::silu(sum_embeddings(embedding_->compute_table(), known, context)),
                                       heads_->compute_offset_sources(known, 0, features()));
  return mask_absent_features(x, run_layers(sequence, x, inputs).value);
}

Tensor EmbeddedModel::compute_parameters(const Tensor& known, const Tensor& context) const {
  const Tensor inputs = at::silu(sum_embeddings(embedding_->compute_table(), known, context));
  return NetworkPass(network_->layout(), compute_network_weights(), network_->masks())
             .run_stages(inputs.t(), 0, network_->layout().stages()) +
         heads_->compute_offsets(known, 0, features()).t();
}

Tensor EmbeddedModel::compute_terms(const Tensor& x, const Tensor& parameters) const {
  return mask_absent_features(x, run_layers(heads_->make_score_sequence(), x, parameters.t()).value);
}

EmbeddedModel::CellNetwork EmbeddedModel::slice_network(std::vector<Tensor> weights, const Cell& cell) const {
  const int64_t first = heads_->get_first_parameter(cell.first);
  const int64_t count = heads_->get_first_parameter(cell.end) - first;
  NetworkLayout layout{network_->layout().starts, options_.activation};
  layout.starts.back() = {0, static_cast<int>(count)};
  for (Tensor& tensor : std::span(weights).last(2)) tensor = tensor.narrow(0, first, count);
  return {std::move(layout), std::move(weights)};
}

// A masked network computes each unit once. A dense one runs again for each cell.
Tensor EmbeddedModel::traverse_cells(Tensor known, const Tensor& context, const std::vector<int64_t>& order,
                                     const CellCallback& get_values) const {
  const Tensor table = embedding_->compute_table();
  const std::vector<Tensor> weights = compute_network_weights();
  const std::vector<int>& first_units = network_->layout().starts.front();
  NetworkPass masked_pass(network_->layout(), weights, network_->masks());
  Tensor sums = sum_embeddings(table, known, context);
  Tensor inputs = sums.t().slice(0, 0, 0);
  for (const int64_t index : order) {
    const Cell& cell = cells_[index];
    Tensor outputs;
    if (is_masked_) {
      inputs = at::cat({inputs, at::silu(sums.slice(1, first_units[index], first_units[index + 1])).t()});
      outputs = masked_pass.run_stages(inputs, static_cast<int>(index), static_cast<int>(index) + 1);
    } else {
      const CellNetwork network = slice_network(weights, cell);
      outputs = NetworkPass(network.layout, network.weights, network_->masks())
                    .run_stages(at::silu(sums).t(), 0, 1);
    }
    const Tensor old_values = known.slice(1, cell.first, cell.end);
    const Tensor values =
        get_values(cell, outputs + heads_->compute_offsets(known, cell.first, cell.end).t());
    sums = sums + embedding_->embed_features(table, values.masked_fill(~old_values.isnan(), std::nan("")),
                                             cell.first);
    known = known.slice_scatter(values, 1, cell.first, cell.end);
  }
  return known;
}

Tensor EmbeddedModel::draw_cell(const Cell& cell, const Tensor& parameters, const Tensor& x,
                                const Tensor& noise) const {
  Tensor values;
  for (int64_t feature = cell.first, first = 0; feature < cell.end; ++feature) {
    const Conditional& conditional = heads_->get_conditional(feature);
    const Tensor noise_pair = noise.slice(1, feature, std::nullopt, features()).t().contiguous().unsqueeze(1);
    const Tensor observed = x.narrow(1, feature, 1);
    const Tensor draws = conditional.draw_values(
        parameters.narrow(0, first, conditional.parameter_count()).unsqueeze(0), noise_pair);
    const Tensor value = at::where(observed.isnan(), draws.t(), observed);
    values = concat_columns(values, values.defined() ? value.masked_fill(values > 0, std::nan("")) : value);
    first += conditional.parameter_count();
  }
  return values;
}

int64_t EmbeddedModel::count_row_values() const { return embedding_->width() + 2 * features(); }

WeightedDraws EmbeddedModel::draw_in_blocks(const Tensor& x, const Tensor& noise,
                                            const Tensor& context) const {
  const torch::NoGradGuard no_grad;
  const Tensors draws = compute_in_blocks(noise, count_row_values(), [&](int64_t first, int64_t end) {
    const auto slice_block = [&](const Tensor& tensor) { return slice_rows(tensor, first, end); };
    const Tensor observed = slice_block(x);
    const auto [scores, log_slopes] = warp_features(observed);
    const WeightedDraws block = draw_block(scores, slice_block(noise), slice_block(context));
    const Tensor values =
        at::where(observed.isnan(), warp_->map_features(Direction::kInverse, block.x).value, observed);
    return Tensors{mask_absent_features(values, values).contiguous(),
                   abilities().missing ? block.log_weight : block.log_weight + log_slopes.sum(1)};
  });
  return {draws[0], draws[1]};
}

Tensor EmbeddedModel::do_log_prob(const Tensor& x, const Tensor& context) const {
  return do_log_prob_by_feature(x, context).sum(1);
}

Tensor EmbeddedModel::do_log_prob_by_feature(const Tensor& x, const Tensor& context) const {
  const auto [scores, log_slopes] = warp_features(x);
  return compute_ordered_terms(scores, context) + log_slopes;
}

Tensor EmbeddedModel::do_from_noise(const Tensor& noise, const Tensor& context) const {
  return draw_in_blocks(at::full_like(noise.slice(1, 0, features()), std::nan("")), noise, context).x;
}

WeightedDraws EmbeddedModel::do_weighted_from_noise(const Query& query, const Tensor& noise,
                                                    const Tensor& context) const {
  check_query_values(query);
  return complete_query(query, noise, context);
}

WeightedDraws EmbeddedModel::do_complete(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  return complete_by_rows(x, noise, context, std::bind_front(&EmbeddedModel::draw_in_blocks, this));
}

void EmbeddedModel::lower_traversal(const ir::Value& context, const RowCallback& get_value) const {
  const Tensor table = embedding_->compute_table();
  const std::vector<Tensor> weights = compute_network_weights();
  const std::vector<int>& first_units = network_->layout().starts.front();
  const auto apply_silu = [](const ir::Value& x) { return x.defined() ? x * sigmoid(x) : x; };
  const ir::Network masked_network(network_->layout(), weights);
  std::vector<ir::Value> known(features(), std::nan(""));
  ir::Value sums = embedding_->lower_context(context);
  for (const int64_t index : get_cell_order()) {
    const Cell& cell = cells_[index];
    ir::Value parameters = heads_->lower_offsets(ir::concat(known), cell.first, cell.end);
    if (is_masked_) {
      const ir::Value inputs = apply_silu(sums.slice(1, first_units[index], first_units[index + 1]));
      parameters = parameters + masked_network.run_stage(inputs, static_cast<int>(index));
    } else {
      const CellNetwork network = slice_network(weights, cell);
      parameters = parameters + ir::Network(network.layout, network.weights).run(apply_silu(sums));
    }
    for (int64_t feature = cell.first; feature < cell.end; ++feature) {
      const int64_t count = heads_->get_conditional(feature).parameter_count();
      known[feature] = get_value(feature, parameters.slice(1, 0, count));
      if (feature > cell.first)
        known[feature] = known[feature].masked_fill(known[cell.first] > 0.0, std::nan(""));
      sums = sums + embedding_->lower_feature(table, known[feature], feature);
      parameters = parameters.slice(1, count);
    }
  }
}

ir::Value EmbeddedModel::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  const auto [scores, log_slopes] = warp_features(x);
  std::vector<ir::Value> parameters(features());
  lower_traversal(context, [&](int64_t feature, const ir::Value& feature_parameters) {
    parameters[feature] = feature_parameters;
    return scores[feature];
  });
  const ir::Value terms = mask_absent_features(
      x, run_layers(heads_->make_score_sequence(), scores, ir::concat(parameters), weight_dtype()).value +
             log_slopes);
  return (abilities().missing ? terms.masked_fill(isnan(x), 0) : terms).sum(1);
}

ir::Value EmbeddedModel::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  std::vector<ir::Value> values(features());
  lower_traversal(context, [&](int64_t feature, const ir::Value& parameters) {
    return values[feature] = heads_->get_conditional(feature).lower_draw(parameters, noise[feature],
                                                                         noise[features() + feature]);
  });
  const ir::Value x = warp_->map_features(Direction::kInverse, ir::concat(values)).value;
  return mask_absent_features(x, x);
}

}  // namespace dgm
