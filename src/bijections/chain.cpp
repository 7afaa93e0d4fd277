#include "dgm/bijections/chain.h"

#include <algorithm>
#include <map>

#include "backends/backend.h"
#include "core/checks.h"

namespace dgm {
namespace {

int64_t get_feature_count(const std::vector<BijectionPtr>& parts) {
  if (parts.empty() || std::ranges::contains(parts, nullptr))
    fail<UsageError>("chain parts must be non-empty and non-null");
  return parts.front()->features();
}

int64_t get_max_context(const std::vector<BijectionPtr>& parts) {
  int64_t context = 0;
  for (const BijectionPtr& part : parts) context = std::max(context, part ? part->context() : 0);
  return context;
}

}  // namespace

Chain::Chain(std::vector<BijectionPtr> parts)
    : LoweredBijection(get_feature_count(parts), get_max_context(parts)), parts_(std::move(parts)) {
  for (size_t i = 0; i < parts_.size(); ++i) {
    check_part_sizes(fmt::format("chain part {}", i), *add_child(std::to_string(i), parts_[i]), *this);
  }
}

Bijection& Chain::get_part(Direction direction, size_t index) const {
  return *parts_[direction == Direction::kForward ? index : parts_.size() - 1 - index];
}

bool Chain::lower(LayerSequence& sequence, Direction direction) const {
  for (size_t i = 0; i < parts_.size(); ++i) {
    if (!get_part(direction, i).lower(sequence, direction)) return false;
  }
  return true;
}

Mapped Chain::do_map(Direction direction, const torch::Tensor& x, const torch::Tensor& context) const {
  if (LayerSequence sequence; lower(sequence, direction)) return run_layers(sequence, x, context);
  Mapped total{x, {}};
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Bijection& part = get_part(direction, i);
    const Mapped y = part.map(direction, total.value, select_context(part, context));
    total = {y.value, i == 0 ? y.log_det : total.log_det + y.log_det};
  }
  return total;
}

void Chain::initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) {
  torch::Tensor rows = x;
  for (size_t i = 0; i < parts_.size(); ++i) {
    Bijection& part = get_part(direction, i);
    part.initialize(direction, rows, select_context(part, context));
    rows = part.map(direction, rows, select_context(part, context)).value;
  }
}

std::shared_ptr<Module> Chain::rebuild() const {
  std::map<BijectionPtr, BijectionPtr> copies;  // preserves sharing between parts
  std::vector<BijectionPtr> parts;
  for (const BijectionPtr& part : parts_) {
    if (!copies.contains(part)) copies[part] = rebuild_module(*part);
    parts.push_back(copies[part]);
  }
  return chain(std::move(parts));
}

}  // namespace dgm
