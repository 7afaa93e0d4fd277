#include "dgm/bijections/stacked.h"

#include <cmath>

#include "dgm/core/random.h"

namespace dgm {
namespace {

// Breaks the symmetry between maps by randomizing the parameters that keep each map the identity. `raw` is
// [maps, parameters], and initially zero.
void initialize_map(const maps::Planar& /*map*/, const torch::Tensor& raw, int64_t features) {
  raw.narrow(1, 0, features).normal_(0, 1 / std::sqrt(features), InitScope::get_generator());
  raw.select(1, -1).normal_(0, 1, InitScope::get_generator());
}

void initialize_map(const maps::Radial& /*map*/, const torch::Tensor& raw, int64_t features) {
  raw.narrow(1, 0, features).normal_(0, 1, InitScope::get_generator());
}

}  // namespace

Stacked::Stacked(const Stack& stack, LayerOptions options)
    : Layer(options.features, options.context), stack_(stack), options_(std::move(options)) {
  const auto inputs = static_cast<int>(context());
  set_spec({inputs, {}, stack, {0, static_cast<int>(features())}},
           std::make_shared<MaskedNetwork>(
               std::vector{inputs}, std::vector{count_parameters(stack, features())}, options_.network));
  std::visit(
      [&](const auto& map) { initialize_map(map, output_bias().detach().view({map.count, -1}), features()); },
      stack);
}

}  // namespace dgm
