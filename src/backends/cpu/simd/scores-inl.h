// Conditional density kernels that loop over mixture components or categories.

[[gnu::flatten]] void run_sample_categorical(int count, RowRange rows, const Strided<const Real>& logits,
                                             const Strided<const Real>& uniform, const Strided<Real>& choice,
                                             Real* scratch) {
  const Tile draws{scratch, round_up_to_lanes(rows.count)};
  read_tile(uniform, rows, 1, false, draws);
  read_tile(logits, rows, count, false, draws.slice(1));
  for (int row = 0; row < draws.rows; row += kLanes) {
    const Tile sums = draws.slice(1, row);
    const Lanes max_term = reduce_max(sums, count);
    Lanes total = 0;
    for (int k = 0; k < count; ++k) store(total = total + exp(load(sums[k]) - max_term), sums[k]);
    const Lanes threshold = load(draws[0] + row) * total;
    Lanes index = 0;
    for (int k = 0; k < count; ++k) index = index + where(load(sums[k]) < threshold, 1, 0);
    store(index, draws[0] + row);
  }
  write_tile(draws, rows, 1, choice);
}

template <Direction kDirection, HasLogits Score>
[[gnu::flatten]] HWY_NOINLINE void forward_map(const Score& score, const MapInputs& in, Real* log_det) {
  std::array<Real, scores::Mixture::kMaxComponents * kLanes> joint;
  for (int64_t feature = 0; feature < in.features; ++feature) {
    for (int row = 0; row < in.x.rows; row += kLanes) {
      const Tile raw = in.raw.slice(feature * score.parameters(), row);
      const Lanes log_prob = score_lanes(score, raw, load(in.x[feature] + row), {joint.data(), kLanes});
      store(log_prob, in.x[feature] + row);
      accumulate_lanes(log_prob, log_det + row);
    }
  }
}

template <Direction kDirection, HasLogits Score>
[[gnu::flatten]] HWY_NOINLINE void backward_map(const Score& score, const MapInputs& in,
                                                const MapGradients& d) {
  for (int64_t feature = 0; feature < in.features; ++feature) {
    for (int row = 0; row < in.x.rows; row += kLanes) {
      const Tile raw = in.raw.slice(feature * score.parameters(), row);
      const Tile d_raw = d.raw.slice(feature * score.parameters(), row);
      const Lanes d_total = load(d.x[feature] + row) + load(d.log_det + row);
      store(score_lanes_backward(score, raw, load(in.x[feature] + row), d_total, d_raw), d.x[feature] + row);
    }
  }
}
