#pragma once

#include "dgm/bijections/bijection.h"

namespace dgm {

/// The composition f_M(...f_1(x)) of `parts`. Only conditional parts receive the context. A chain of built-in
/// layers runs as one fused pass.
class Chain : public LoweredBijection {
 public:
  explicit Chain(std::vector<BijectionPtr> parts);

  const std::vector<BijectionPtr>& parts() const { return parts_; }

  bool lower(LayerSequence& sequence, Direction direction) const override;
  void initialize(Direction direction, const torch::Tensor& x, const torch::Tensor& context) override;
  std::shared_ptr<Module> rebuild() const override;

 private:
  Mapped do_map(Direction direction, const torch::Tensor& x, const torch::Tensor& context) const override;

  /// Returns the part that runs at step `index` in `direction`.
  Bijection& get_part(Direction direction, size_t index) const;

  std::vector<BijectionPtr> parts_;
};

/// Returns the Chain of `parts`, applied first to last.
inline BijectionPtr chain(std::vector<BijectionPtr> parts) {
  return std::make_shared<Chain>(std::move(parts));
}

}  // namespace dgm
