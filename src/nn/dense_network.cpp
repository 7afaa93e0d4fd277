#include "dgm/nn/dense_network.h"

#include <cmath>

#include "backends/backend.h"
#include "dgm/core/random.h"

namespace dgm {

// The network runs as a Shift layer applied to zeros, with the inputs as its context.
DenseNetwork::DenseNetwork(int64_t inputs, int64_t outputs, const NetworkOptions& options)
    : MaskedNetwork({static_cast<int>(inputs)}, {static_cast<int>(outputs)}, options),
      spec_(std::make_shared<const LayerSpec>(LayerSpec{
          static_cast<int>(inputs), layout(), Map(maps::Shift{}), {0, static_cast<int>(outputs)}})) {
  const torch::Tensor output_weight = weights().end()[-2].detach();
  const double bound = 1 / std::sqrt(std::max<int64_t>(output_weight.size(1), 1));
  output_weight.uniform_(-bound, bound, InitScope::get_generator());
}

torch::Tensor DenseNetwork::forward(const torch::Tensor& x, const std::vector<torch::Tensor>& weights) const {
  LayerSequence sequence;
  sequence.add_layer(spec_, Direction::kForward, weights, masks());
  return run_layers(sequence, x.new_zeros({}).expand({x.size(0), spec_->feature_starts.back()}), x).value;
}

}  // namespace dgm
