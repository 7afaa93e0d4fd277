#include "dgm/factorized/made.h"

#include <algorithm>
#include <map>

#include "backends/aten/network_pass.h"
#include "core/checks.h"
#include "ir/builder.h"

namespace dgm {

using torch::Tensor;

Made::Made(Variables variables, Conditional real, NetworkOptions options)
    : Factorized(std::move(variables), real), options_(std::move(options)) {
  if (real == Conditional::linear() || !this->variables().graph.empty())
    fail<UsageError>("Made does not support a graph or a linear conditional; use BayesNet");
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Tensor> initial_parameters;
  std::vector<Factors::Run> runs;
  std::map<Conditional, std::vector<int64_t>> features_by_conditional;
  for (int64_t i = 0; i < features(); ++i) {
    const Conditional conditional = get_conditional(i);
    inputs.push_back(static_cast<int>(i == 0 ? context() : get_conditional(i - 1).input_count()));
    outputs.push_back(conditional.parameter_count());
    initial_parameters.push_back(conditional.make_initial_values());
    features_by_conditional[conditional].push_back(i);
    if (i == 0 || conditional != get_conditional(i - 1)) runs.push_back({conditional.get_score(), 0});
    ++runs.back().features;
  }
  network_ = add_child("network", std::make_shared<MaskedNetwork>(inputs, outputs, options_));
  network_->weights().back().detach().copy_(at::cat(initial_parameters));

  for (const auto& [conditional, members] : features_by_conditional) add_group(members);

  factors_ = std::make_shared<const Factors>(Factors{network_->layout(), 1, std::move(runs)});
  const Tensor input_rows = torch::arange(network_->layout().width(0));
  indices_ = register_derived("indices", at::constant_pad_nd(input_rows, {0, 1}).unsqueeze(0));
}

void Made::lower_factors(LayerSequence& sequence) const {
  sequence.add_factors(factors_, indices_, network_->weights(), network_->masks());
}

bool Made::lower_to_terms(const Tensor& x, const Tensor& context, std::vector<LayerTerm>& terms) const {
  if (gated_mask().defined()) return false;
  lower_factors(terms.emplace_back(LayerSequence(), x, encode_inputs(x, context).t()).sequence);
  return true;
}

void Made::traverse_features(const Tensor& inputs, const DrawCallback& draw) const {
  NetworkPass pass(network_->layout(), network_->weights(), network_->masks());
  for (int i = 0; i < features(); ++i) {
    const Group& group = *std::ranges::find(groups(), get_conditional(i), &Group::conditional);
    const int64_t position = std::ranges::lower_bound(group.features, i) - group.features.begin();
    draw(group.slice(position, 1), pass.run_stages(inputs, i, i + 1).unsqueeze(0));
  }
}

void Made::lower_traversal(std::span<const ir::Value> inputs, const RowDrawCallback& draw) const {
  const ir::Network network(network_->layout(), network_->weights());
  const std::vector<int>& offsets = network_->layout().starts.front();
  for (int i = 0; i < features(); ++i)
    draw(i, network.run_stage(ir::concat(inputs.subspan(offsets[i], offsets[i + 1] - offsets[i])), i));
}

std::vector<Tensor> Made::get_output_biases() const {
  std::vector<int64_t> sizes;
  for (int64_t i = 0; i < features(); ++i) sizes.push_back(get_conditional(i).parameter_count());
  return network_->weights().back().detach().split_with_sizes(sizes);
}

std::shared_ptr<Module> Made::do_rebuild() const {
  return std::make_shared<Made>(variables(), real_conditional(), options_);
}

}  // namespace dgm
