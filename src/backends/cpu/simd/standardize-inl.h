// Applies Standardize to one tile, column by column. Inputs are arbitrary, so infinities are preserved.

HWY_INLINE Lanes ones_like(Lanes /*x*/) { return 1; }
HWY_INLINE Lanes cosh(Lanes x) { return (exp(x) + exp(-x)) * 0.5; }
HWY_INLINE Lanes sinh(Lanes x) {
  return where(abs(x) < 1, hn::CallSinh(kTag, x.v), (exp(x) - exp(-x)) * 0.5);
}

/// Assumes `b` = 1, so for large `a` it returns |a| before the square can overflow.
HWY_INLINE Lanes hypot(Lanes a, Lanes b) { return where(abs(a) > 1e18, abs(a), sqrt(a * a + b * b)); }

#include "ir/formulas/shape-inl.h"

[[gnu::flatten]] void run_standardize_columns(Direction direction, const Real* parameters, int columns,
                                              RowRange rows, const Strided<const Real>& x,
                                              const Strided<Real>& y, const Strided<Real>& log_slopes) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::array<Real, 2 * size_t{kLongTileRows}> memory;
  const Tile values{memory.data(), round_up_to_lanes(rows.count)};
  const auto select_column = []<class T>(const Strided<T>& array, int column) {
    return Strided<T>{array.data + column * array.column_stride, array.row_stride};
  };
  for (int column = 0; column < columns; ++column, parameters += 4) {
    const StandardizeFormula<Lanes> formula(parameters[0], parameters[1], parameters[2], parameters[3]);
    read_tile(select_column(x, column), rows, 1, false, values);
    for (int row = 0; row < values.rows; row += kLanes) {
      const Lanes value = load(values[0] + row);
      if (direction == Direction::kForward) {
        store(formula.unstandardize(value), values[0] + row);
        continue;
      }
      const BasicMapped<Lanes> z = formula.standardize(value);
      const Mask overflows = abs((value - formula.center) / (formula.knee * formula.width)) == kInfinity;
      store(where(overflows, (value - formula.center) * kInfinity, z.value), values[0] + row);
      store(where(overflows, -kInfinity, z.log_det), values[1] + row);
    }
    write_tile(values, rows, 1, select_column(y, column));
    if (direction == Direction::kInverse)
      write_tile(values.slice(1), rows, 1, select_column(log_slopes, column));
  }
}
