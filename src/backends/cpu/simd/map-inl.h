// Forward and backward pass of an elementwise map on a range of features of one tile.

/// The inputs `x` and unconstrained parameters `raw` of `features` consecutive features.
struct MapInputs {
  Tile x, raw;
  int features;
  const Real* shared = nullptr;  ///< For a Stack, parameters common to all rows; replaces `raw`.
};

struct MapGradients {
  const Real* log_det;
  Tile x, raw, scratch;
  Gradients<Real> shared = {};
};

/// Transforms `in.x` in place, and adds the log-determinant to `log_det`.
template <Direction kDirection, class Formula>
[[gnu::flatten]] HWY_NOINLINE void forward_map(const Formula& map, const MapInputs& in, Real* log_det) {
  using MapCoefficients = Coefficients<Formula, kDirection, false>;
  // Each loop has one long chain of dependent operations. Apart, they are short enough for the processor to
  // overlap their iterations.
  std::array<std::array<Lanes, MapCoefficients::kCount>, kTileRows / kLanes> coefficients;
  for (int64_t feature = 0; feature < in.features; ++feature) {
    Real* const x = in.x[feature];
    for (int row = 0; row < in.x.rows; row += kLanes)
      coefficients[row / kLanes] =
          MapCoefficients(map, in.raw.slice(feature * map.parameters(), row), load(x + row)).values;
    for (int row = 0; row < in.x.rows; row += kLanes) {
      const BasicMapped<Lanes> y = evaluate<kDirection>(map, load(x + row), coefficients[row / kLanes]);
      store(y.value, x + row);
      accumulate_lanes(y.log_det, log_det + row);
    }
  }
}

/// Replaces the output gradient in `out.x` by the input gradient, and writes the gradient `out.raw`.
template <Direction kDirection, class Formula>
[[gnu::flatten]] HWY_NOINLINE void backward_map(const Formula& map, const MapInputs& in,
                                                const MapGradients& out) {
  const auto [d_log_det, d_x, d_raw, scratch, shared] = out;
  for (int64_t feature = 0; feature < in.features; ++feature) {
    const int64_t first = feature * map.parameters();
    for (int row = 0; row < in.x.rows; row += kLanes) {
      store(map_lanes_backward<kDirection>(map, in.raw.slice(first, row), load(in.x[feature] + row),
                                           {load(d_x[feature] + row), load(d_log_det + row)},
                                           d_raw.slice(first, row)),
            d_x[feature] + row);
    }
  }
}
