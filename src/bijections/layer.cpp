#include "dgm/bijections/layer.h"

#include "core/checks.h"

namespace dgm {
namespace {

void check_map(const auto& /*map*/) {}

void check_map(const maps::Affine& affine) { check_positive("limit", affine.limit); }

void check_map(const maps::Spline& spline) {
  check_between("bins", spline.bins, 2, maps::Spline::kMaxBins);
  check_positive("bound", spline.bound);
}

void check_map(const maps::Planar& planar) { check_between("slope", planar.slope, 0, 1); }

}  // namespace

int Layer::count_parameters(const AnyMap& map, int64_t features) {
  const int64_t count = visit_map(map, [&]<class Formula>(const Formula& formula) {
    check_map(formula);
    if constexpr (IsVectorMap<Formula>) {
      check_positive("count", formula.count);
      return formula.count * (Formula::kSignature.vectors * features + Formula::kSignature.scalars);
    } else {
      return formula.parameters() * features;
    }
  });
  check_between("map parameter count", count, 0, 100'000'000);
  return static_cast<int>(count);
}

void Layer::set_spec(LayerSpec spec, const std::shared_ptr<MaskedNetwork>& network) {
  if (network) {
    network_ = add_child("network", network);
    spec.layout = network->layout();
  }
  spec_ = std::make_shared<const LayerSpec>(std::move(spec));
}

bool Layer::lower(LayerSequence& sequence, Direction direction) const {
  if (network_) {
    sequence.add_layer(spec_, direction, network_->weights(), network_->masks());
  } else {
    sequence.add_layer(spec_, direction);
  }
  return true;
}

}  // namespace dgm
