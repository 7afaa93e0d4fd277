// Code shared by the CPU and GPU kernels and the C export. The including file first defines `Real`, and
// `Lanes`, which holds one value per row: a SIMD vector on the CPU, a scalar on the GPU, and an ir::Value in
// the export.

#include "ir/formulas/qualifiers.h"

/// A non-owning view of a contiguous [units, rows] array.
struct Tile {
  Real* data;
  int64_t rows;  // a multiple of the lane count

  DGM_INLINE Real* operator[](int64_t unit) const { return data + unit * rows; }

  /// Returns the view that starts at (`unit`, `row`).
  DGM_INLINE Tile slice(int64_t unit, int64_t row = 0) const { return {(*this)[unit] + row, rows}; }
};

// clang-format off
#include "backends/lanes/dual-inl.h"
#include "ir/formulas/all-inl.h"
#include "backends/lanes/coefficients-inl.h"
#include "backends/lanes/vector-map-inl.h"
// clang-format on

/// Applies `map` with the unconstrained parameters `raw` to one feature `x`.
template <Direction kDirection, class Formula>
DGM_INLINE BasicMapped<Lanes> map_lanes(const Formula& map, Tile raw, Lanes x) {
  return evaluate<kDirection>(map, x, Coefficients<Formula, kDirection, false>(map, raw, x).values);
}

/// Backward pass of `map_lanes`: given the output gradient `d_y`, writes `d_raw` and returns the x gradient.
template <Direction kDirection, class Formula>
DGM_INLINE Lanes map_lanes_backward(const Formula& map, Tile raw, Lanes x, const BasicMapped<Lanes>& d_y,
                                    Tile d_raw) {
  using MapCoefficients = Coefficients<Formula, kDirection, true>;
  constexpr size_t n = MapCoefficients::kCount;
  const MapCoefficients coefficients(map, raw, x);
  std::array<Dual<n + 1>, n> inputs;
  for (size_t i = 0; i != n; ++i) inputs[i] = Dual<n + 1>(coefficients.values[i], i);
  const auto y = evaluate<kDirection>(map, Dual<n + 1>(x, n), inputs);
  const auto d = apply_chain_rule(0, y.value, d_y.value, y.log_det, d_y.log_det).d;
  std::array<Lanes, n> d_values;
  for (size_t i = 0; i != n; ++i) d_values[i] = d[i];
  coefficients.backward(d_values, d_raw);
  return d[n];
}
