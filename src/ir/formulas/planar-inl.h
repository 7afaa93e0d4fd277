// The planar map y = x + û h(a), where a = w·x + b. With m = w·û, its Jacobian determinant is 1 + m h'(a).
// Since w·y + b = a + m h(a), inverting it is a one-dimensional root-finding problem.

template <class N>
struct PlanarMap {
  const maps::Planar& map;
  N m, correction;  // û = u + correction w

  /// Sets `m` to the maximum of `wu` and Rezende and Mohamed's softplus(w·u) - 1, scaled for a safety margin.
  /// Where `wu` is the larger, u is unchanged, which avoids dividing by `ww` near w = 0.
  DGM_HOST_DEVICE PlanarMap(const maps::Planar& planar, const N& wu, const N& ww) : map(planar) {
    const N min_m = (log1p_exp(wu) - 1) * (1 - 1e-3);
    const auto is_clamped = min_m > wu;
    m = where(is_clamped, min_m, wu);
    correction = (m - wu) / where(is_clamped, ww, 1);
  }

  /// Returns the coefficients of w and u and the log-determinant at pre-activation `a`, multiplied by `sign`.
  DGM_HOST_DEVICE Displacement<N, 2> compute_displacement(const N& a, double sign) const {
    const N h = map.leaky ? where(a < 0, a * map.slope, a) : tanh(a);
    // The leaky ReLU's two logarithms do not depend on `a`, so rows with the same parameters share them.
    const N log_det =
        map.leaky ? where(a < 0, log(m * map.slope + 1), log(m + 1)) : log(m * (1 - sqr(h)) + 1);
    return {{h * correction * sign, h * sign}, log_det * sign};
  }
};

template <class N>
DGM_HOST_DEVICE N compute_newton_step(const N& a, const N& m, const N& t) {
  const N h = tanh(a);
  return (t - a - m * h) / (m * (1 - sqr(h)) + 1);
}

/// Returns a bound on the root of a + m tanh(a) = t for `t` >= 0, from the side where Newton's method does
/// not overshoot: from below if `m` > 0, where the function is concave, and otherwise from above.
template <class N>
DGM_HOST_DEVICE N bound_tanh_root(const N& m, const N& t) {
  const auto select_max = [](const N& a, const N& b) { return where(a > b, a, b); };
  const auto is_convex = m < 0;
  const N tangent = t / (m + 1);
  const N asymptote = t - m;
  N linear = where(is_convex, -select_max(-tangent, -asymptote), select_max(tangent, asymptote));
  // That is loose only if m is large, where tanh saturates, or near -1, where its cubic term dominates.
  if (is_all_true(where(is_convex, -0.7 - m, m - 5) < 0)) return linear;
  const N log_size = log(select_max(where(is_convex, t * 3, m * 2), zeros_like(t) + 1e-30));
  // An upper bound on the root, less the asymptote.
  const N gap = select_max(log_size * 0.5 - asymptote, zeros_like(t) + 1);
  const N saturated = log(select_max(m * 2 / gap - 1, zeros_like(t) + 1)) * 0.5;
  const N cubic = exp(log_size * (1.0 / 3)) + t;
  return where(is_convex, -select_max(-linear, -cubic), select_max(linear, saturated));
}

/// Solves a + m tanh(a) = t for a, given `m` > -1.
template <class N>
DGM_HOST_DEVICE N find_tanh_root(const N& m, const N& t) {
  constexpr int kMaxIterations = 4;  // gives a relative error of 1e-9 for -0.999 <= m <= 1e8
  const N magnitude = abs(t);
  N a = bound_tanh_root(m, magnitude);
  for (int i = 0; i < kMaxIterations; ++i) {
    const N step = compute_newton_step(a, m, magnitude);
    a = a + step;
    if (is_all_true(abs(step) <= abs(a) * 1e-4)) break;
  }
  return where(t < 0, -a, a);
}

template <class N>
DGM_HOST_DEVICE Displacement<N, 2> forward(const maps::Planar& map, int /*features*/,
                                           const std::array<N, 4>& inputs) {
  const auto& [wx, wu, ww, b] = inputs;
  return PlanarMap<N>(map, wu, ww).compute_displacement(wx + b, 1);
}

template <class N>
DGM_HOST_DEVICE Displacement<N, 2> inverse(const maps::Planar& map, int /*features*/,
                                           const std::array<N, 4>& inputs) {
  const auto& [wy, wu, ww, b] = inputs;
  const PlanarMap<N> planar(map, wu, ww);
  const N t = wy + b;
  if (map.leaky)
    return planar.compute_displacement(t / (where(t < 0, planar.m * map.slope, planar.m) + 1), -1);
  // The root search is not differentiated. Two further Newton steps at the root reproduce the implicit
  // function's derivatives up to third order.
  const N root = find_tanh_root(stop_gradient(planar.m), stop_gradient(t));
  const N refined_root = root + compute_newton_step(root, planar.m, t);
  return planar.compute_displacement(refined_root + compute_newton_step(refined_root, planar.m, t), -1);
}
