#include "dgm/distributions/standard_normal.h"
#include "backends/backend.h"
#include "ir/builder.h"

namespace dgm {

StandardNormal::StandardNormal(int64_t features)
    : Model(features, 0),
      spec_(std::make_shared<const LayerSpec>(LayerSpec{.layout = {},
                                                        .map = Map(maps::NormalScore{}),
                                                        .feature_starts = {0, static_cast<int>(features)}})) {
}

bool StandardNormal::lower_to_layers(LayerSequence& sequence) const {
  sequence.add_layer(spec_, Direction::kForward);
  return true;
}

torch::Tensor StandardNormal::do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const {
  LayerSequence sequence;
  lower_to_layers(sequence);
  return compute_log_det(sequence, x, context);
}

ir::Value StandardNormal::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  LayerSequence sequence;
  lower_to_layers(sequence);
  return ir::run_layers(sequence, x, context, weight_dtype()).log_det;
}

ir::Value StandardNormal::lower_from_noise(const ir::Value& noise, const ir::Value& /*context*/) const {
  return noise;
}

torch::Tensor StandardNormal::do_from_noise(const torch::Tensor& noise,
                                            const torch::Tensor& /*context*/) const {
  return noise;
}

}  // namespace dgm
