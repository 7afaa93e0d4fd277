// Gaussian mixture kernels for one tile: the density, and the sufficient statistics for EM's M-step. The
// statistics are centered on each component's mean and accumulated across tiles in float64, so that large
// offsets and row counts lose no precision.

/// Adds to `distance` the squares of elements [first, first + kUnits) of W (`x` - `mean`), for the lower
/// triangular `whitener` W. Each iteration takes two vectors of rows.
template <int kUnits>
[[gnu::flatten]] HWY_NOINLINE void add_whitened_squares(const Real* whitener, const Real* mean,
                                                        int64_t features, int first, Tile x, Real* distance) {
  for (int row = 0; row < x.rows; row += 2 * kLanes) {
    std::array<std::array<Lanes, 2>, kUnits> z;
    for (auto& unit : z) unit = {0, 0};
    const auto add_feature = [&](int feature, int first_unit) HWY_ATTR {
      const std::array<Lanes, 2> d = {load(x[feature] + row) - mean[feature],
                                      load(x[feature] + row + kLanes) - mean[feature]};
      for (int i = first_unit; i < kUnits; ++i) {
        const Lanes weight = whitener[(first + i) * features + feature];
        z[i] = {z[i][0] + weight * d[0], z[i][1] + weight * d[1]};
      }
    };
    for (int feature = 0; feature < first; ++feature) add_feature(feature, 0);
#pragma GCC unroll 6
    for (int i = 0; i < kUnits; ++i) add_feature(first + i, i);
    for (int half = 0; half < 2; ++half) {
      Lanes sum = load(distance + row + half * kLanes);
      for (const auto& unit : z) sum = sum + sqr(unit[half]);
      store(sum, distance + row + half * kLanes);
    }
  }
}

void compute_log_joint(const Mixture<Real>& mixture, int64_t k, Tile x, Real* log_joint) {
  constexpr std::array kKernels = {add_whitened_squares<1>, add_whitened_squares<2>, add_whitened_squares<3>,
                                   add_whitened_squares<4>, add_whitened_squares<5>, add_whitened_squares<6>};
  constexpr int kMaxUnits = kKernels.size();
  const int features = mixture.features;
  const Real* whitener = mixture.whiteners + k * features * (mixture.diagonal ? 1 : features);
  const Real* mean = mixture.means + k * features;
  std::fill_n(log_joint, x.rows, 0);
  for (int first = 0; first < features;) {
    // The partial block comes first, where the triangle is narrow.
    const int units = mixture.diagonal ? 1 : (features - first - 1) % kMaxUnits + 1;
    const int offset = mixture.diagonal ? first : 0;
    kKernels[units - 1](whitener + offset, mean + offset, features, first - offset, x.slice(offset),
                        log_joint);
    first += units;
  }
  const Lanes log_factor = mixture.log_factors[k];
  for (int row = 0; row < x.rows; row += kLanes)
    store(load(log_joint + row) * -0.5 + log_factor, log_joint + row);
}

/// Replaces each log-joint in `terms` by sqrt(`weight` × responsibility), and `weight` by the log-density.
[[gnu::flatten]] void compute_responsibilities(Tile terms, int components, Real* weight) {
  // Smaller responsibilities are below the precision of a row's total, so they become 0.
  constexpr double kMinLogRoot = kIsFloat32 ? -10 : -25;
  for (int row = 0; row < terms.rows; row += kLanes) {
    Lanes max_term = std::numeric_limits<Real>::lowest();
    for (int k = 0; k < components; ++k) max_term = hn::Max(max_term.v, load(terms[k] + row).v);
    Lanes total = 0;
    for (int k = 0; k < components; ++k) {
      const Lanes log_root = (load(terms[k] + row) - max_term) * 0.5;
      const Lanes root = where(log_root < kMinLogRoot, 0, exp(log_root));
      store(root, terms[k] + row);
      total = total + root * root;
    }
    const Lanes scale = sqrt(load(weight + row) / total);
    for (int k = 0; k < components; ++k) store(load(terms[k] + row) * scale, terms[k] + row);
    store(where(total == 0, -std::numeric_limits<double>::infinity(), max_term + log(total)), weight + row);
  }
}

/// Adds to `sums` the inner products of units [i, i + kBlockSize) and [j, j + kBlockSize) of `u`. Skips the
/// upper triangle and indices >= `units`.
template <int kBlockSize>
HWY_INLINE void accumulate_dot_products(Tile u, int units, int i, int j, double* sums, int64_t stride) {
  Vector products[kBlockSize][kBlockSize];
  for (auto& product_row : products) std::ranges::fill(product_row, hn::Zero(kTag));
  for (int row = 0; row < u.rows; row += kLanes) {
    for (int a = 0; a < kBlockSize; ++a) {
      for (int b = 0; b < kBlockSize; ++b)
        products[a][b] = hn::MulAdd(load(u[i + a] + row).v, load(u[j + b] + row).v, products[a][b]);
    }
  }
#pragma GCC unroll 3
  for (int a = 0; a < kBlockSize; ++a) {
#pragma GCC unroll 3
    for (int b = 0; b < kBlockSize; ++b) {
      if (i + a < units && j + b <= i + a) sums[a * stride + b] += hn::ReduceSum(kTag, products[a][b]);
    }
  }
}

/// Returns u = `root` (1, `x` - `mean`) in `scratch`. If most of `root` is 0, it has only the other rows.
Tile center_and_weight_rows(Tile x, const Real* mean, int features, const Real* root, Real* scratch) {
  std::array<int, kLongTileRows + 1> active_rows;
  int count = 0;
  const int max_count = static_cast<int>(x.rows) / 4;
  for (int row = 0; row < x.rows && count <= max_count; row += kLanes) {
    for (uint64_t bits = hn::BitsFromMask(kTag, hn::Not(load(root + row) == 0)); bits != 0; bits &= bits - 1)
      active_rows[count++] = row + std::countr_zero(bits);
  }
  const bool is_sparse = count <= max_count;
  const Tile u{scratch, is_sparse ? round_up_to_lanes(count) : x.rows};
  if (is_sparse) {
    std::fill(u[0], u[features + 1], 0);
    for (int i = 0; i < count; ++i) {
      u[0][i] = root[active_rows[i]];
      for (int j = 0; j < features; ++j) u[j + 1][i] = x[j][active_rows[i]];
    }
  } else {
    std::copy_n(root, u.rows, u[0]);
  }
  const Tile source = is_sparse ? u.slice(1) : x;
  for (int j = 0; j < features; ++j) {
    const Lanes center = mean[j];
    for (int row = 0; row < u.rows; row += kLanes)
      store((load(source[j] + row) - center) * load(u[0] + row), u[j + 1] + row);
  }
  return u;
}

void accumulate_statistics(const Mixture<Real>& mixture, int64_t k, Tile x, const Real* sqrt_responsibility,
                           Real* scratch, double* all_sums) {
  constexpr int kBlockSize = 3;  // nine accumulators fit in registers on every instruction set
  const int units = mixture.features + 1;
  double* sums = all_sums + k * mixture.statistics_rows() * units;
  const Tile u = center_and_weight_rows(x, mixture.means + k * mixture.features, mixture.features,
                                        sqrt_responsibility, scratch);
  if (u.rows == 0) return;
  if (mixture.diagonal) {
    for (int i = 0; i < units; ++i) {
      accumulate_dot_products<1>(u, units, i, 0, sums + i, 0);
      accumulate_dot_products<1>(u, units, i, i, sums + units + i, 0);
    }
    return;
  }
  std::fill_n(u[units], (kBlockSize - 1) * u.rows, 0);
  for (int i = 0; i < units; i += kBlockSize) {
    for (int j = 0; j <= i; j += kBlockSize)
      accumulate_dot_products<kBlockSize>(u, units, i, j, sums + int64_t{i} * units + j, units);
  }
}

void run_mixture(const Mixture<Real>& mixture, RowRange rows, const MixtureArrays<Real>& arrays,
                 Real* scratch) {
  const Tile weight{scratch, 2 * int64_t{round_up_to_lanes((rows.count + 1) / 2)}};
  const Tile terms = weight.slice(1);
  const Tile x = terms.slice(mixture.components);
  const Tile workspace = x.slice(mixture.features);
  read_tile(arrays.x, rows, mixture.features, false, x);
  read_tile(arrays.weight, rows, 1, true, weight);
  for (int k = 0; k < mixture.components; ++k) compute_log_joint(mixture, k, x, terms[k]);
  if (const Strided<Real>& log_offset = arrays.log_offset; log_offset.data != nullptr) {
    read_tile({log_offset.data, log_offset.row_stride, log_offset.column_stride}, rows, mixture.components,
              false, workspace);
    add_units(workspace, mixture.components, terms);
  }
  write_tile(terms, rows, mixture.components, arrays.log_joint);
  if (arrays.log_prob.data == nullptr) return;
  compute_responsibilities(terms, mixture.components, weight.data);
  write_tile(weight, rows, 1, arrays.log_prob);
  write_tile(terms, rows, mixture.components, arrays.log_offset);
  for (int k = 0; arrays.sums != nullptr && k < mixture.components; ++k)
    accumulate_statistics(mixture, k, x, terms[k], workspace.data, arrays.sums);
}
