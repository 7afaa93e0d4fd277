#pragma once

#include "dgm/core/module.h"
#include "dgm/core/row_kernel.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {
namespace ir {
class Value;
}

/// An invertible map of `features` values, conditional on `context` values.
///
/// Arguments are [..., features] and [..., context], and their leading dimensions broadcast. A subclass
/// overrides `do_forward` and `do_inverse`, which receive matrices in the module's dtype.
class Bijection : public Module {
 public:
  int64_t features() const { return features_; }
  int64_t context() const { return context_; }

  /// Returns y = f(`x`) and log |det dy/dx|.
  Mapped forward(const torch::Tensor& x, const torch::Tensor& context = {}) const {
    return map(Direction::kForward, x, context);
  }

  /// Returns x = f⁻¹(`y`) and log |det dx/dy|.
  Mapped inverse(const torch::Tensor& y, const torch::Tensor& context = {}) const {
    return map(Direction::kInverse, y, context);
  }

  /// Applies `forward` or `inverse` to `x`, according to `direction`.
  Mapped map(Direction direction, const torch::Tensor& x, const torch::Tensor& context = {}) const;

  /// Appends this map's ops to `sequence`. Returns false unless all its layers are built-in.
  virtual bool lower(LayerSequence& /*sequence*/, Direction /*direction*/) const { return false; }

  /// Returns a kernel for single rows, which must not outlive the bijection. The default calls `map`.
  virtual std::unique_ptr<RowMap> row_map(Direction direction) const;

  /// Records the map of row `x` in the current Program, from an overridden `row_map` or else from `lower`.
  virtual BasicMapped<ir::Value> lower_row(Direction direction, const ir::Value& x,
                                           const ir::Value& context) const;

  /// Runs data-dependent initialization on `x`, the input of `direction`. Only the first call has an effect,
  /// even across save and load.
  virtual void initialize(Direction /*direction*/, const torch::Tensor& /*x*/,
                          const torch::Tensor& /*context*/) {}

 protected:
  explicit Bijection(int64_t features, int64_t context = 0);

  virtual Mapped do_forward(const torch::Tensor& x, const torch::Tensor& context) const = 0;
  virtual Mapped do_inverse(const torch::Tensor& y, const torch::Tensor& context) const = 0;

 private:
  int64_t features_;
  int64_t context_;
};

using BijectionPtr = std::shared_ptr<Bijection>;

/// A bijection that implements both directions in `do_map`, which by default runs the ops from `lower`.
class LoweredBijection : public Bijection {
 protected:
  using Bijection::Bijection;

  virtual Mapped do_map(Direction direction, const torch::Tensor& x, const torch::Tensor& context) const;

 private:
  Mapped do_forward(const torch::Tensor& x, const torch::Tensor& context) const final {
    return do_map(Direction::kForward, x, context);
  }
  Mapped do_inverse(const torch::Tensor& y, const torch::Tensor& context) const final {
    return do_map(Direction::kInverse, y, context);
  }
};

}  // namespace dgm
