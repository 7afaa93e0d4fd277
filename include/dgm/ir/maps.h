#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

namespace dgm {

enum class Direction : std::uint8_t { kForward, kInverse };

/// Returns kInverse if `direction` is kForward, and kForward otherwise.
constexpr Direction reverse_direction(Direction direction) {
  return direction == Direction::kForward ? Direction::kInverse : Direction::kForward;
}

/// A map's output `value`, and `log_det` = log |det J| of its Jacobian J at the input.
template <class Number>
struct BasicMapped {
  Number value;
  Number log_det;
};

/// Bijection descriptors, which own no weights. For an elementwise map, the layer's network supplies
/// `parameters()` unconstrained values per feature. The formulas are in src/ir/formulas.
namespace maps {

/// y = x + t.
struct Shift {
  static constexpr int parameters() { return 1; }
};

/// y = (x + t) exp(s), where s is the second parameter soft-clipped to ±`limit`. `limit` may be infinite.
struct Affine {
  double limit = 6.9;

  static constexpr int parameters() { return 2; }
};

/// y = sinh((asinh(x) + skew) tail), where tail is the exponential of the soft-clipped second parameter.
/// Jones and Pewsey 2009, "Sinh-arcsinh distributions".
struct SinhArcsinh {
  static constexpr int parameters() { return 2; }
};

/// y = exp(x). For y outside the range of Exp, Softplus or Sigmoid, the inverse returns 0 with a
/// log-determinant of -inf, so a flow's density is zero there.
struct Exp {
  static constexpr int parameters() { return 0; }
};

/// y = log(1 + exp(x)).
struct Softplus {
  static constexpr int parameters() { return 0; }
};

/// y = 1 / (1 + exp(-x)).
struct Sigmoid {
  static constexpr int parameters() { return 0; }
};

/// A monotonic rational-quadratic spline on [-`bound`, `bound`]. It is the identity outside that interval, or
/// if all parameters are 0. Durkan, Bekasov, Murray and Papamakarios 2019, "Neural spline flows".
struct Spline {
  static constexpr int kMaxBins = 128;

  int bins = 8;
  double bound = 5;

  /// If true, both endpoints have the same learned slope and the spline is periodic with period 2 `bound`.
  /// Rezende et al. 2020, "Normalizing flows on tori and spheres".
  bool circular = false;

  /// Counts the bin widths, bin heights, interior knot slopes and, if `circular`, the endpoint slope.
  constexpr int parameters() const { return 3 * bins - (circular ? 0 : 1); }
};

/// The identity map, with log N(x; 0, 1) as its log-determinant, so that a flow's base density is evaluated
/// in the same pass as its layers.
struct NormalScore {
  static constexpr int parameters() { return 0; }
};

/// z = μ + σ ε, parameterised by the mean and a soft-bounded log-scale. Returns -KL(N(μ, σ²) ‖ N(0, 1)) as
/// its log-determinant, so that one pass computes a variational posterior's sample and its ELBO term.
struct Reparameterize {
  static constexpr int parameters() { return 2; }
};

/// Describes a vector map, which adds a linear combination of vectors to its input. Vector 0 is the input,
/// minus vector 1 if `centered`; the other `vectors` are parameters. The formula takes the inner products of
/// the index pairs in `dot_pairs`, then `scalars` parameters, and returns a coefficient per index in `basis`.
template <size_t kDotCount, size_t kBasisSize>
struct MapSignature {
  int vectors, scalars;
  bool centered;
  std::array<std::array<int, 2>, kDotCount> dot_pairs;
  std::array<int, kBasisSize> basis;

  constexpr size_t inputs() const { return kDotCount + scalars; }
  constexpr int parameters(int features) const { return vectors * features + scalars; }
};

/// A stack of `count` maps y = x + û h(w·x + b), each with parameters w, u and b. û is u, shifted along w
/// where w·u < -0.54, so that w·û > -1 and the map is invertible. Rezende and Mohamed 2015.
struct Planar {
  static constexpr MapSignature<3, 2> kSignature = {2, 1, false, {{{0, 1}, {1, 2}, {1, 1}}}, {1, 2}};

  int count = 1;
  bool leaky = false;  ///< Whether h is a leaky ReLU instead of tanh.
  double slope = 0.1;  ///< The leaky ReLU's negative slope.
};

/// A stack of `count` maps y = c + (x - c) (γ + r) / (α + r), where r = |x - c|. Each has the parameters c
/// and the soft-clipped log α and log γ. Rezende and Mohamed 2015, with γ = α + β.
struct Radial {
  static constexpr MapSignature<1, 1> kSignature = {1, 2, true, {{{0, 0}}}, {0}};

  int count = 1;
};

}  // namespace maps

/// An elementwise map.
using Map = std::variant<maps::Shift, maps::Affine, maps::SinhArcsinh, maps::Exp, maps::Softplus,
                         maps::Sigmoid, maps::Spline, maps::NormalScore, maps::Reparameterize>;

/// A sequence of vector maps.
using Stack = std::variant<maps::Planar, maps::Radial>;

using AnyMap = std::variant<Map, Stack>;

/// Whether `Formula` transforms all features jointly instead of elementwise.
template <class Formula>
concept IsVectorMap = requires { Formula::kSignature; };

/// Calls `visitor` on the alternative that `map` holds, and returns its result.
template <class Visitor>
auto visit_map(const AnyMap& map, const Visitor& visitor) {
  return std::visit([&](const auto& variant) { return std::visit(visitor, variant); }, map);
}

}  // namespace dgm
