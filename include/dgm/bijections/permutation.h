#pragma once

#include "dgm/bijections/bijection.h"

namespace dgm {

/// y[i] = x[order[i]]. The order is part of the saved state.
class Permutation : public LoweredBijection {
 public:
  explicit Permutation(const std::vector<int64_t>& order);

  bool lower(LayerSequence& sequence, Direction direction) const override;
  std::shared_ptr<Module> rebuild() const override;
  void check_state() const override;

 private:
  torch::Tensor order_;
};

/// Returns the permutation that reverses `features` values.
BijectionPtr reversal(int64_t features);

/// Returns a permutation of `features` values, drawn from the InitScope's generator.
BijectionPtr random_permutation(int64_t features);

}  // namespace dgm
