// The radial map, which transforms the distance r from its center to r (γ + r) / (α + r).

template <class N>
struct RadialMap {
  N distance, alpha, gamma;

  /// `inputs` is r² and the unconstrained α and γ. The epsilon keeps the gradient finite at r = 0.
  DGM_HOST_DEVICE explicit RadialMap(const std::array<N, 3>& inputs)
      : distance(sqrt(inputs[0] + 1e-24)),
        alpha(exp(soft_clip(inputs[1], 6.9))),
        gamma(exp(soft_clip(inputs[2], 6.9))) {}

  /// The Jacobian's eigenvalues at distance `r` are dr'/dr, once, and r'/r, `features` - 1 times.
  DGM_HOST_DEVICE N compute_log_det(const N& r, int features) const {
    const N ratio = (gamma + r) / (alpha + r);
    return log(ratio) * (features - 1) + log((ratio * alpha + r) / (alpha + r));
  }
};

template <class N>
DGM_HOST_DEVICE Displacement<N, 1> forward(const maps::Radial& /*map*/, int features,
                                           const std::array<N, 3>& inputs) {
  const RadialMap<N> radial(inputs);
  const auto& [r, alpha, gamma] = radial;
  return {{(gamma - alpha) / (alpha + r)}, radial.compute_log_det(r, features)};
}

/// Solves r² + (γ - s) r - α s = 0 for r, where s is the output distance. Both branches avoid cancellation.
template <class N>
DGM_HOST_DEVICE Displacement<N, 1> inverse(const maps::Radial& /*map*/, int features,
                                           const std::array<N, 3>& inputs) {
  const RadialMap<N> radial(inputs);
  const auto& [s, alpha, gamma] = radial;
  const N q = (gamma - s) * 0.5;
  const N sum = where(q < 0, -q, q) + sqrt(sqr(q) + alpha * s);
  const N r = where(q < 0, sum, alpha * s / sum);
  return {{(alpha - gamma) / (gamma + r)}, -radial.compute_log_det(r, features)};
}
