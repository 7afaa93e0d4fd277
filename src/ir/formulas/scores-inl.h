// Conditional log-densities. Each `forward` returns the log-density as both `value` and `log_det`. The back
// ends implement the sums over mixture components and categories.

template <class N>
DGM_HOST_DEVICE BasicMapped<N> to_score_result(const N& log_prob) {
  return {log_prob, log_prob};
}

template <class N>
DGM_HOST_DEVICE N standardize(const N& x, const N& log_scale, const N& mean) {
  return (x - mean) * exp(-log_scale);
}

template <class N>
DGM_HOST_DEVICE N log_gaussian(const N& x, const N& log_scale, const N& mean) {
  return log_standard_normal(standardize(x, log_scale, mean)) - log_scale;
}

template <class N>
DGM_HOST_DEVICE N compute_component_log_prob(const N& x, const N& raw_scale, const N& mean) {
  return log_gaussian(x, bound_log_scale(raw_scale), mean);
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(scores::Gaussian score, const N& x, const std::array<N, 2>& raw) {
  return to_score_result(score.bounded ? compute_component_log_prob(x, raw[0], raw[1])
                                       : log_gaussian(x, raw[0], raw[1]));
}

/// `coefficients` holds the unconstrained log-scale, the mean, and the bin of the standardised `x`.
template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(const scores::Spline& score, const N& x,
                                       const std::array<N, 8>& coefficients) {
  const auto& [raw_scale, mean, x0, x1, y0, y1, raw0, raw1] = coefficients;
  const N log_scale = bound_log_scale(raw_scale);
  const BasicMapped<N> z =
      forward(score.map, standardize(x, log_scale, mean), SplineBin<N>{x0, x1, y0, y1, raw0, raw1});
  return to_score_result<N>(log_standard_normal(z.value) + z.log_det - log_scale);
}

/// Returns -inf unless `x` is 0 or 1. Adding 0 x propagates NaN.
template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(scores::Bernoulli /*score*/, const N& x,
                                       const std::array<N, 1>& logit) {
  const N log_prob = -log1p_exp(where(x > 0.5, -logit[0], logit[0]));
  return to_score_result<N>(
      where(abs(x * (1 - x)) > 0, -std::numeric_limits<double>::infinity(), log_prob + x * 0));
}
