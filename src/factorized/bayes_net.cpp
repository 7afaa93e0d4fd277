#include "dgm/factorized/bayes_net.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "backends/aten/network_pass.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "ir/builder.h"

namespace dgm {

using torch::Tensor;

BayesNet::BayesNet(Variables variables, Conditional real, NetworkOptions options)
    : Factorized(std::move(variables), real), options_(std::move(options)) {
  if (real == Conditional::linear()) options_.hidden.clear();
  for (const int64_t feature : this->variables().gated) {
    if (!std::ranges::contains(this->variables().graph, Edge{feature - 1, feature}) ||
        real == Conditional::linear())
      fail<UsageError>("gated feature {} requires an edge from its gate and a nonlinear conditional",
                       feature);
  }
  std::vector<std::string> names;
  for (int64_t i = 0; i < features() + context(); ++i) names.push_back(std::to_string(i));
  const std::vector<int64_t> depths = compute_depths(this->variables().graph, names);
  const std::vector<std::vector<int64_t>> rows = get_parent_rows();

  // Padding to 8 inputs is cheaper than a separate batch. Above 8, padding at most doubles the width.
  std::map<std::pair<Conditional, size_t>, std::vector<int64_t>> nodes_by_shape;
  for (int64_t node = 0; node < features(); ++node) {
    const size_t width = rows[node].empty() ? 0 : std::bit_ceil(std::max<size_t>(rows[node].size(), 8));
    nodes_by_shape[{get_conditional(node), width}].push_back(node);
  }
  for (auto& [key, nodes] : nodes_by_shape) {
    std::ranges::stable_sort(nodes, {}, [&](int64_t node) { return depths[node]; });
    for (int64_t i = 0; i < std::ssize(nodes); ++i) {
      if (i == 0 || depths[nodes[i]] != depths[nodes[i - 1]])
        levels_.push_back({depths[nodes[i]], subnets_.size(), i, 0});
      ++levels_.back().count;
    }
    add_subnetwork(nodes, rows);
  }
  std::ranges::stable_sort(levels_, {}, &Level::depth);
}

/// Returns the input rows that each node reads.
std::vector<std::vector<int64_t>> BayesNet::get_parent_rows() const {
  std::vector<std::vector<int64_t>> rows(features());
  std::vector<bool> in_graph(context());
  int64_t input_count = 0;  // each input adds a weight
  for (const auto& [parent, child] : std::set(variables().graph.begin(), variables().graph.end())) {
    if (parent >= features()) {
      rows[child].push_back(parent - features());
      in_graph[parent - features()] = true;
      continue;
    }
    InitScope::check_weight_limit(input_count += get_input_offset(parent + 1) - get_input_offset(parent));
    for (int64_t row = get_input_offset(parent); row < get_input_offset(parent + 1); ++row)
      rows[child].push_back(row);
  }
  for (int64_t entry = 0; entry < context(); ++entry) {
    if (in_graph[entry]) continue;
    InitScope::check_weight_limit(input_count += features());
    for (std::vector<int64_t>& node_rows : rows) node_rows.push_back(entry);
  }
  return rows;
}

void BayesNet::add_subnetwork(const std::vector<int64_t>& nodes,
                              const std::vector<std::vector<int64_t>>& rows) {
  const Conditional conditional = add_group(nodes).conditional;
  const auto copies = static_cast<int>(nodes.size());
  int width = 0;
  for (const int64_t node : nodes) width = std::max(width, static_cast<int>(rows[node].size()));
  std::vector<int64_t> indices;
  for (const int64_t node : nodes) {
    indices.append_range(rows[node]);
    indices.insert(indices.end(), width - rows[node].size(), get_input_offset(features()));
    indices.push_back(node);
  }
  // A linear node's log-scale is computed in a stage without inputs, so it is constant.
  const bool is_linear_node = conditional == Conditional::linear();
  const std::string name = fmt::format("group{}", subnets_.size());
  const auto networks = add_child(
      name, is_linear_node
                ? std::make_shared<MaskedNetwork>(std::vector{0, width}, std::vector{1, 1}, options_, copies)
                : std::make_shared<MaskedNetwork>(
                      std::vector{width}, std::vector{conditional.parameter_count()}, options_, copies));
  networks->weights().back().detach().copy_(conditional.make_initial_values().repeat(copies));
  subnets_.push_back(
      {networks,
       std::make_shared<const Factors>(Factors{networks->layout(), copies, {{conditional.get_score(), 1}}}),
       register_derived(name + "_indices", torch::tensor(indices).view({copies, width + 1}))});
}

void BayesNet::lower_factors(LayerSequence& sequence) const {
  for (const Subnetwork& subnet : subnets_)
    sequence.add_factors(subnet.factors, subnet.indices, subnet.networks->weights(),
                         subnet.networks->masks());
}

void BayesNet::traverse_features(const Tensor& inputs, const DrawCallback& draw) const {
  for (const Level& level : levels_) {
    const MaskedNetwork& networks = *subnets_[level.group].networks;
    const Tensor parents = subnets_[level.group].get_parents().narrow(0, level.first, level.count);
    const Tensor values = inputs.index_select(0, parents.flatten()).unflatten(0, parents.sizes());
    NetworkPass pass(networks.layout(), networks.weights(), networks.masks(),
                     NetworkPass::Copies{level.first, level.count});
    draw(groups()[level.group].slice(level.first, level.count),
         pass.run_stages(values, 0, networks.layout().stages()));
  }
}

void BayesNet::lower_traversal(std::span<const ir::Value> inputs, const RowDrawCallback& draw) const {
  std::vector<ir::Network> networks;
  networks.reserve(subnets_.size());
  for (const Subnetwork& subnet : subnets_)
    networks.emplace_back(subnet.networks->layout(), subnet.networks->weights());
  for (const Level& level : levels_) {
    for (int64_t copy = level.first; copy < level.first + level.count; ++copy) {
      std::vector<ir::Value> parents;
      for (const int64_t row : to_indices(subnets_[level.group].get_parents()[copy]))
        parents.push_back(inputs[row]);
      draw(groups()[level.group].features[copy],
           networks[level.group].run(ir::concat(parents), static_cast<double>(copy)));
    }
  }
}

std::vector<Tensor> BayesNet::get_output_biases() const {
  std::vector<Tensor> biases(features());
  for (size_t g = 0; g < subnets_.size(); ++g) {
    const std::vector<int64_t>& nodes = groups()[g].features;
    const Tensor by_node = subnets_[g].networks->weights().back().detach().view({std::ssize(nodes), -1});
    for (int64_t i = 0; i < std::ssize(nodes); ++i) biases[nodes[i]] = by_node[i];
  }
  return biases;
}

// A group lasso for each mixture node, on the weights through which its parents change more than its
// location. So noise that is additive is learned as such, and the components share the rows that teach them
// their means.
Tensor BayesNet::compute_penalty() const {
  constexpr double kStrength = 6;
  constexpr double kKnee =
      0.04;  // beyond this norm the penalty is logarithmic, so that it spares real effects
  Tensor penalty = torch::zeros({}, tensor_options());
  for (const auto& [group, subnet] : std::views::zip(groups(), subnets_)) {
    const Tensor& weight = subnet.networks->weights().end()[-2];
    if (group.conditional.kind != Conditional::Kind::kMixture || weight.numel() == 0) continue;
    const Tensor parts = weight.view({std::ssize(group.features), 3, group.conditional.size, -1});
    const Tensor common = parts.mean(2, true);
    const auto compute_norms = [](const Tensor& x) {
      return kKnee * ((x.square().flatten(1).sum(1) + 1e-8).sqrt() / kKnee).log1p().sum();
    };
    penalty = penalty + compute_norms(parts - common) + compute_norms(common.select(1, 1));
  }
  return kStrength * penalty;
}

std::shared_ptr<Module> BayesNet::do_rebuild() const {
  return std::make_shared<BayesNet>(variables(), real_conditional(), options_);
}

}  // namespace dgm
