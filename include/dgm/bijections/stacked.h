#pragma once

#include "dgm/bijections/layer.h"

namespace dgm {

/// A stack of planar or radial maps that runs as one kernel and is initially the identity. Its parameters are
/// learned directly, or computed from the context by a network.
class Stacked : public Layer {
 public:
  Stacked(const Stack& stack, LayerOptions options);

  std::shared_ptr<Module> rebuild() const override { return std::make_shared<Stacked>(stack_, options_); }

 private:
  Stack stack_;
  LayerOptions options_;
};

/// Returns a Stacked layer of the maps in `stack`.
inline BijectionPtr stacked(const Stack& stack, LayerOptions options) {
  return std::make_shared<Stacked>(stack, std::move(options));
}

}  // namespace dgm
