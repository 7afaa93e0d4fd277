#pragma once

#include "dgm/bijections/layer.h"

namespace dgm {

/// A layer without weights, for variational posteriors. Its context holds each row's map parameters in the
/// order of maps.h: grouped by feature, or by map for a Stack.
class Amortized : public Layer {
 public:
  Amortized(const AnyMap& map, int64_t features)
      : Layer(features, count_parameters(map, features)), map_(map) {
    const auto parameters = static_cast<int>(context());
    set_spec({parameters, {{{0, parameters}}}, map, {0, static_cast<int>(features)}}, nullptr);
  }

  std::shared_ptr<Module> rebuild() const override { return std::make_shared<Amortized>(map_, features()); }

 private:
  AnyMap map_;
};

/// Returns an Amortized layer that applies `map` to `features` values.
inline BijectionPtr amortized(const AnyMap& map, int64_t features) {
  return std::make_shared<Amortized>(map, features);
}

}  // namespace dgm
