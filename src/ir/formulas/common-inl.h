// Helper functions shared by several formulas.

template <class N>
DGM_HOST_DEVICE N sqr(const N& x) {
  return x * x;
}

/// Returns x / (1 + |x| / limit), which approximates `x` near 0 and is bounded by ±`limit`.
template <class N>
DGM_HOST_DEVICE N soft_clip(const N& x, double limit) {
  return x / (abs(x) * (1 / limit) + 1);
}

/// Bounds the network output `raw` to ±kLimit, so that its exponential neither underflows nor overflows.
template <class N>
DGM_HOST_DEVICE N bound_log_scale(const N& raw) {
  constexpr double kLimit = 7;
  return tanh(raw * (1 / kLimit)) * kLimit;
}

/// Returns log(1 + eˣ). Avoids abs and relu, whose subgradients at 0 would give a wrong derivative.
template <class N>
DGM_HOST_DEVICE N log1p_exp(const N& x) {
  const auto negative = x < 0;
  return where(negative, 0, x) + log1p(exp(where(negative, x, -x)));
}

template <class N>
DGM_HOST_DEVICE N log_cosh(const N& x) {
  return log1p_exp(x * 2) - x - std::numbers::ln2;
}

template <class N>
DGM_HOST_DEVICE N log_standard_normal(const N& z) {
  constexpr double kLogSqrtTwoPi = 0.91893853320467274;
  return sqr(z) * -0.5 - kLogSqrtTwoPi;
}
