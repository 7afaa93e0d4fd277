#include "dgm/bijections/permutation.h"

#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/core/random.h"

namespace dgm {
namespace {

BijectionPtr make_permutation(const torch::Tensor& order) {
  return std::make_shared<Permutation>(to_indices(order));
}

}  // namespace

Permutation::Permutation(const std::vector<int64_t>& order)
    : LoweredBijection(std::ssize(order)),
      order_(register_exact("order", torch::tensor(order, torch::kLong))) {
  Permutation::check_state();
}

bool Permutation::lower(LayerSequence& sequence, Direction direction) const {
  sequence.add_permutation(order_, direction);
  return true;
}

std::shared_ptr<Module> Permutation::rebuild() const { return make_permutation(order_); }

void Permutation::check_state() const {
  if (!std::get<0>(order_.sort()).equal(torch::arange(features(), order_.options()))) {
    fail<UsageError>("order must be a permutation of 0 to {}", features() - 1);
  }
}

BijectionPtr reversal(int64_t features) { return make_permutation(torch::arange(features).flip(0)); }

BijectionPtr random_permutation(int64_t features) {
  return make_permutation(torch::randperm(features, InitScope::get_generator(), torch::kLong));
}

}  // namespace dgm
