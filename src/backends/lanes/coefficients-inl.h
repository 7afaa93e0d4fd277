// Converts a network's outputs for one feature to formula coefficients, and backpropagates through that
// conversion. Operates on one vector of rows: raw[i] points to parameter i of those rows.

/// The default: the coefficients are the unmodified network outputs.
template <class Formula, Direction kDirection, bool kWithGradient>
struct Coefficients {
  static constexpr size_t kCount = Formula::parameters();
  std::array<Lanes, kCount> values;

  DGM_HOST_DEVICE Coefficients(const Formula& /*map*/, Tile raw, Lanes /*x*/) {
    for (int i = 0; i < Formula::parameters(); ++i) values[i] = load(raw[i]);
  }

  DGM_HOST_DEVICE void backward(const std::array<Lanes, kCount>& d_values, Tile d_raw) const {
    for (int i = 0; i < Formula::parameters(); ++i) store(d_values[i], d_raw[i]);
  }
};

/// Knot positions on one axis: knot k is at bound (2 c_k / c_bins - 1), where c_k sums the first k weights.
template <class Spline, bool kWithGradient>
struct Knots {
  const Spline& spline;
  std::array<Lanes, Spline::kMaxBins + 1> positions;
  std::array<Lanes, kWithGradient ? Spline::kMaxBins : 0> d_weight;  // d weight / d raw
  Lanes scale;

  DGM_HOST_DEVICE Knots(const Spline& map, Tile raw) : spline(map) {
    Lanes total = 0;
    for (int k = 0; k < spline.bins; ++k) {
      positions[k] = total;
      if constexpr (kWithGradient) {
        const Dual<1> weight = compute_bin_weight(Dual<1>(load(raw[k]), 0));
        d_weight[k] = weight.d[0];
        total = total + weight.value;
      } else {
        total = total + compute_bin_weight(load(raw[k]));
      }
    }
    scale = 2 * spline.bound / total;
    for (int k = 0; k < spline.bins; ++k) positions[k] = positions[k] * scale - spline.bound;
    positions[spline.bins] = spline.bound;
  }

  /// Writes `d_raw` from the gradients `d_low` and `d_high` of knots `bin` and `bin + 1`, whose positions are
  /// `low` and `high`.
  DGM_HOST_DEVICE void backward(Lanes bin, Lanes low, Lanes high, Lanes d_low, Lanes d_high,
                                Tile d_raw) const {
    const Lanes d_normalizer =
        (d_low * (low + spline.bound) + d_high * (high + spline.bound)) * (0.5 / spline.bound);
    Lanes index = 0;
    for (int k = 0; k < spline.bins; ++k, index = index + 1) {
      const Lanes d_cumulative = where(index < bin, d_low, 0) + where(index <= bin, d_high, 0);
      store((d_cumulative - d_normalizer) * scale * d_weight[k], d_raw[k]);
    }
  }
};

/// For a spline, the coefficients are the SplineBin that contains `x`. A subclass may make `bins` a constant.
template <std::derived_from<maps::Spline> Spline, Direction kDirection, bool kWithGradient>
struct Coefficients<Spline, kDirection, kWithGradient> {
  static constexpr size_t kCount = 6;
  int bins;
  Knots<Spline, kWithGradient> x_knots, y_knots;
  Lanes bin = 0;
  SplineBin<Lanes> values;

  DGM_HOST_DEVICE Coefficients(const Spline& spline, Tile raw, Lanes x)
      : bins(spline.bins), x_knots(spline, raw), y_knots(spline, raw.slice(bins)) {
    const Tile slopes = raw.slice(2 * static_cast<int64_t>(bins));
    const Lanes end_slope = spline.circular ? load(slopes[bins - 1]) : 0;
    const Lanes point = wrap_if_circular(spline, x);
    const auto& input_knots = kDirection == Direction::kForward ? x_knots.positions : y_knots.positions;
    SplineBin<Lanes> selected = get_bin(0, slopes, end_slope);  // unlike a member, it stays in registers
    for (int k = 1; k < bins; ++k) {
      const Mask is_past_knot = input_knots[k] <= point;
      const SplineBin<Lanes> next = get_bin(k, slopes, end_slope);
      for (size_t i = 0; i < kCount; ++i) selected[i] = where(is_past_knot, next[i], selected[i]);
      if constexpr (kWithGradient) bin = bin + where(is_past_knot, 1, 0);
    }
    values = selected;
  }

  DGM_INLINE SplineBin<Lanes> get_bin(int k, Tile slopes, Lanes end_slope) const {
    return {x_knots.positions[k],
            x_knots.positions[k + 1],
            y_knots.positions[k],
            y_knots.positions[k + 1],
            k > 0 ? load(slopes[k - 1]) : end_slope,
            k + 1 < bins ? load(slopes[k]) : end_slope};
  }

  DGM_HOST_DEVICE void backward(const SplineBin<Lanes>& d, Tile d_raw) const {
    x_knots.backward(bin, values[0], values[1], d[0], d[1], d_raw);
    y_knots.backward(bin, values[2], values[3], d[2], d[3], d_raw.slice(bins));
    const Tile d_slopes = d_raw.slice(2 * static_cast<int64_t>(bins));
    Lanes knot = 1;
    for (int k = 1; k < bins; ++k, knot = knot + 1) {
      store(where(bin == knot, d[4], 0) + where(bin + 1 == knot, d[5], 0), d_slopes[k - 1]);
    }
    if (x_knots.spline.circular)
      store(where(bin == 0, d[4], 0) + where(bin + 1 == knot, d[5], 0), d_slopes[bins - 1]);
  }
};

/// For a spline density, they are its log-scale and mean, and the bin of the standardized `x`.
template <std::derived_from<scores::Spline> Score, bool kWithGradient>
struct Coefficients<Score, Direction::kForward, kWithGradient> {
  static constexpr size_t kCount = 8;
  Coefficients<decltype(Score::map), Direction::kForward, kWithGradient> bin;
  std::array<Lanes, kCount> values;

  DGM_HOST_DEVICE Coefficients(const Score& score, Tile raw, Lanes x)
      : bin(score.map, raw.slice(2), standardize(x, bound_log_scale(load(raw[0])), load(raw[1]))),
        values{load(raw[0]), load(raw[1])} {
    for (size_t i = 2; i < kCount; ++i) values[i] = bin.values[i - 2];
  }

  DGM_HOST_DEVICE void backward(const std::array<Lanes, kCount>& d, Tile d_raw) const {
    store(d[0], d_raw[0]);
    store(d[1], d_raw[1]);
    bin.backward({d[2], d[3], d[4], d[5], d[6], d[7]}, d_raw.slice(2));
  }
};
