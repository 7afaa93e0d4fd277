#include "dgm/bijections/conditioned.h"

#include <numeric>

#include "core/checks.h"

namespace dgm {
namespace {

/// Returns LayerSpec::feature_starts. Each stage depends on the features before its start.
std::vector<int> compute_feature_starts(Conditioner conditioner, int features) {
  if (conditioner == Conditioner::kCoupling) return {features / 2, features};
  if (conditioner == Conditioner::kElementwise) return {0, features};
  std::vector<int> starts(features + 1);
  std::ranges::iota(starts, 0);
  return starts;
}

}  // namespace

Conditioned::Conditioned(Conditioner conditioner, const Map& map, LayerOptions options)
    : Layer(options.features, options.context),
      conditioner_(conditioner),
      map_(map),
      options_(std::move(options)) {
  if (count_parameters(map, features()) == 0) {
    if (conditioner == Conditioner::kCoupling || context() > 0)
      fail<UsageError>("a parameterless map cannot be conditioned; use elementwise() without context");
    set_spec({.layout = {}, .map = map, .feature_starts = {0, static_cast<int>(features())}}, nullptr);
    return;
  }
  const std::vector<int> starts = compute_feature_starts(conditioner, static_cast<int>(features()));
  std::vector<int> inputs;
  std::vector<int> outputs;
  for (size_t s = 0; s + 1 < starts.size(); ++s) {
    inputs.push_back(s == 0 ? static_cast<int>(context()) + starts[0] : starts[s] - starts[s - 1]);
    outputs.push_back((starts[s + 1] - starts[s]) * count_parameters(map, 1));
  }
  set_spec({static_cast<int>(context()), {}, map, starts},
           std::make_shared<MaskedNetwork>(inputs, outputs, options_.network));
}

std::shared_ptr<Module> Conditioned::rebuild() const {
  return std::make_shared<Conditioned>(conditioner_, map_, options_);
}

}  // namespace dgm
