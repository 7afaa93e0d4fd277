#pragma once

#include "dgm/bijections/bijection.h"

namespace dgm {

/// The inverse of the bijection `inner`.
class Inverted : public LoweredBijection {
 public:
  explicit Inverted(const BijectionPtr& inner)
      : LoweredBijection(inner->features(), inner->context()), inner_(add_child("inverted", inner)) {}

  bool lower(LayerSequence& sequence, Direction direction) const override {
    return inner_->lower(sequence, reverse_direction(direction));
  }

  BasicMapped<ir::Value> lower_row(Direction direction, const ir::Value& x,
                                   const ir::Value& context) const override;
  void initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) override {
    inner_->initialize(reverse_direction(direction), x, context);
  }

  std::shared_ptr<Module> rebuild() const override {
    return std::make_shared<Inverted>(rebuild_module(*inner_));
  }

 private:
  Mapped do_map(Direction direction, const torch::Tensor& x, const torch::Tensor& context) const override {
    return inner_->map(reverse_direction(direction), x, context);
  }

  BijectionPtr inner_;
};

/// Returns the inverse of `inner`, which shares its weights.
inline BijectionPtr inverted(const BijectionPtr& inner) { return std::make_shared<Inverted>(inner); }

}  // namespace dgm
