// The densities that sum over logits, mixtures and categories, on one vector of rows. `raw` starts with the
// logits.

DGM_HOST_DEVICE inline Lanes reduce_max(Tile terms, int count) {
  Lanes max_term = std::numeric_limits<Real>::lowest();
  for (int k = 0; k < count; ++k) max_term = where(max_term < load(terms[k]), load(terms[k]), max_term);
  return max_term;
}

DGM_HOST_DEVICE inline Lanes log_sum_exp(Tile terms, int count) {
  const Lanes max_term = reduce_max(terms, count);
  Lanes sum = 0;
  for (int k = 0; k < count; ++k) sum = sum + exp(load(terms[k]) - max_term);
  return where(sum == 0, -std::numeric_limits<double>::infinity(), max_term + log(sum));
}

template <class Score>
concept HasLogits = std::same_as<Score, scores::Mixture> || std::same_as<Score, scores::Categorical>;

/// Computes `log_total` = log Σ_k exp(logit_k) p_k(x).
template <class Score>
struct LogMarginal;

template <>
struct LogMarginal<scores::Mixture> {
  int count;
  Tile raw;
  Tile joint;  // logit + log p_k(x)
  Lanes x, log_total;

  /// `scratch` has a unit for each component. It may be the logits of `d_raw` or, without `backward`, the
  /// means.
  DGM_HOST_DEVICE LogMarginal(scores::Mixture score, Tile parameters, Lanes point, Tile scratch)
      : count(score.components), raw(parameters), joint(scratch), x(point) {
    for (int k = 0; k < count; ++k)
      store(load(raw[k]) + compute_component_log_prob(x, load(raw[count + k]), load(raw[2 * count + k])),
            joint[k]);
    log_total = log_sum_exp(joint, count);
  }

  /// Given the gradient `d_total` of `log_total`, writes `d_raw` and returns the gradient of `x`.
  DGM_HOST_DEVICE Lanes backward(Lanes d_total, Tile d_raw) const {
    Lanes d_x = 0;
    for (int k = 0; k < count; ++k) {
      const Lanes d_joint = d_total * exp(load(joint[k]) - log_total);
      const Dual<3> term = compute_component_log_prob(Dual<3>(x, 0), Dual<3>(load(raw[count + k]), 1),
                                                      Dual<3>(load(raw[2 * count + k]), 2));
      d_x = d_x + d_joint * term.d[0];
      store(d_joint, d_raw[k]);
      store(d_joint * term.d[1], d_raw[count + k]);
      store(d_joint * term.d[2], d_raw[2 * count + k]);
    }
    return d_x;
  }
};

template <>
struct LogMarginal<scores::Categorical> {
  int count;
  Lanes x, log_total;

  DGM_HOST_DEVICE LogMarginal(scores::Categorical score, Tile raw, Lanes point, Tile /*scratch*/)
      : count(score.categories), x(point), log_total(x * 0 - std::numeric_limits<double>::infinity()) {
    for (int k = 0; k < count; ++k) log_total = where(x == k, load(raw[k]), log_total);
  }

  DGM_HOST_DEVICE Lanes backward(Lanes d_total, Tile d_raw) const {
    for (int k = 0; k < count; ++k) store(where(x == k, d_total, 0), d_raw[k]);
    return 0;
  }
};

/// Returns the log-density of `x`. `scratch` is as for LogMarginal.
template <HasLogits Score>
DGM_INLINE Lanes score_lanes(const Score& score, Tile raw, Lanes x, Tile scratch) {
  const LogMarginal<Score> marginal(score, raw, x, scratch);
  return marginal.log_total - log_sum_exp(raw, marginal.count);
}

/// Backward pass of `score_lanes`: given the gradient `d_total` of its result, writes `d_raw` and returns the
/// gradient of `x`.
template <HasLogits Score>
DGM_INLINE Lanes score_lanes_backward(const Score& score, Tile raw, Lanes x, Lanes d_total, Tile d_raw) {
  const LogMarginal<Score> marginal(score, raw, x, d_raw);
  const Lanes d_x = marginal.backward(d_total, d_raw);
  const Lanes log_norm = log_sum_exp(raw, marginal.count);
  for (int k = 0; k < marginal.count; ++k)
    store(load(d_raw[k]) - d_total * exp(load(raw[k]) - log_norm), d_raw[k]);
  return d_x;
}
