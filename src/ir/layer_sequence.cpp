#include "dgm/ir/layer_sequence.h"

namespace dgm {

void LayerSequence::add_layer(std::shared_ptr<const LayerSpec> spec, Direction direction,
                              const std::vector<torch::Tensor>& weights,
                              const std::vector<torch::Tensor>& masks) {
  ops.emplace_back(ops::ApplyLayer{std::move(spec), direction, static_cast<int>(parameters.size()),
                                   static_cast<int>(constants.size())});
  parameters.append_range(weights);
  constants.append_range(masks);
}

void LayerSequence::add_factors(std::shared_ptr<const Factors> spec, const torch::Tensor& indices,
                                const std::vector<torch::Tensor>& weights,
                                const std::vector<torch::Tensor>& masks) {
  ops.emplace_back(ops::ScoreFactors{std::move(spec), static_cast<int>(parameters.size()),
                                     static_cast<int>(constants.size())});
  parameters.append_range(weights);
  constants.push_back(indices);
  constants.append_range(masks);
}

void LayerSequence::add_permutation(const torch::Tensor& order, Direction direction) {
  ops.emplace_back(ops::Permute{direction, static_cast<int>(constants.size())});
  constants.push_back(order);
}

}  // namespace dgm
