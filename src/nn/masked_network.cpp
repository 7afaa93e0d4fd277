#include "dgm/nn/masked_network.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/checks.h"
#include "dgm/core/random.h"

namespace dgm {
namespace {

std::vector<int> compute_offsets(const std::vector<int>& counts) {
  std::vector<int> starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  return starts;
}

/// Returns stage offsets that distribute `units` evenly over stages [`first`, `stages`), rounding up.
std::vector<int> distribute_units(int64_t units, int first, int stages) {
  std::vector<int> starts(stages + 1);
  const int64_t stage_count = stages - first;
  for (int s = first + 1; s <= stages; ++s)
    starts[s] = static_cast<int>((units * (s - first) + stage_count - 1) / stage_count);
  return starts;
}

}  // namespace

const std::vector<std::string>& get_activation_names() {
  static const std::vector<std::string> names = {"relu", "silu", "elu", "tanh"};  // in Activation's order
  return names;
}

Activation parse_activation(std::string_view name) {
  return parse_enum<Activation>("activation", name, get_activation_names());
}

MaskedNetwork::MaskedNetwork(const std::vector<int>& inputs, const std::vector<int>& outputs,
                             const NetworkOptions& options, int copies)
    : layout_{{compute_offsets(inputs)}, options.activation} {
  if (inputs.empty() || inputs.size() != outputs.size())
    fail<UsageError>("inputs and outputs must have the same nonzero stage count, but have {} and {}",
                     inputs.size(), outputs.size());
  check_between("the number of hidden layers", std::ssize(options.hidden), 0, NetworkLayout::kMaxLayers - 1);
  // Stages before the first input get no hidden units, because those would be constant.
  const auto first =
      static_cast<int>(std::ranges::find_if(inputs, [](int count) { return count > 0; }) - inputs.begin());
  for (const int64_t units : options.hidden) {
    check_between("each entry of hidden", units, 1, 1 << 20);
    if (first < layout_.stages()) layout_.starts.push_back(distribute_units(units, first, layout_.stages()));
  }
  layout_.starts.push_back(compute_offsets(outputs));
  for (int layer = 0; layer < layout_.layers(); ++layer) add_layer(layer, copies);
}

void MaskedNetwork::add_layer(int layer, int copies) {
  const int64_t inputs = layout_.width(layer);
  const int64_t outputs = layout_.width(layer + 1);
  torch::Tensor weight = InitScope::sample_weights({copies * outputs, inputs});
  torch::Tensor bias = InitScope::sample_weights({copies * outputs});

  std::vector<int>& fan_in = layout_.fan_in.emplace_back();
  std::vector<int>& fan_out = layout_.fan_out.emplace_back();
  for (int s = 0; s < layout_.stages(); ++s) {
    fan_in.resize(layout_.starts[layer + 1][s + 1], layout_.starts[layer][s + 1]);
    fan_out.resize(layout_.starts[layer][s + 1], layout_.width(layer + 1) - layout_.starts[layer + 1][s]);
  }
  const torch::Tensor fan_in_tensor = torch::tensor(fan_in, torch::kLong);
  const torch::Tensor mask = torch::arange(inputs) < fan_in_tensor.unsqueeze(1);
  const torch::Tensor scale = fan_in_tensor.clamp_min(1).rsqrt() * (layer + 1 < layout_.layers() ? 1 : 0);

  weight.view({copies, outputs, inputs}).mul_(mask).mul_(scale.unsqueeze(1));
  bias.view({copies, outputs}).mul_(scale);
  weights_.push_back(register_parameter(fmt::format("weight{}", layer), weight));
  weights_.push_back(register_parameter(fmt::format("bias{}", layer), bias));
  const bool is_dense = fan_in.empty() || fan_in.front() == inputs;
  masks_.push_back(is_dense ? torch::Tensor() : register_derived(fmt::format("mask{}", layer), mask));
}

}  // namespace dgm
