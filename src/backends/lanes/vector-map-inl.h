// Forward and backward pass of one vector map. Its formula depends only on inner products and is
// differentiated with dual numbers, so the remaining work here is linear algebra.

/// Returns the parameter offset of the map that `stack` applies at step `position` in `kDirection`.
template <Direction kDirection, class Formula>
DGM_HOST_DEVICE int64_t get_parameter_offset(const Formula& stack, int position, int features) {
  constexpr auto kSignature = Formula::kSignature;
  return (kDirection == Direction::kForward ? position : stack.count - 1 - position) *
         kSignature.parameters(features);
}

/// Device code cannot read a host constant, so each method that indexes the signature copies it locally.
template <class Formula>
struct VectorMap {
  static constexpr int kVectors = Formula::kSignature.vectors;
  static constexpr int kScalars = Formula::kSignature.scalars;
  static constexpr bool kCentered = Formula::kSignature.centered;
  static constexpr size_t kDotCount = Formula::kSignature.dot_pairs.size();
  static constexpr size_t kBasisSize = Formula::kSignature.basis.size();
  static constexpr size_t kInputs = Formula::kSignature.inputs();
  using Elements = std::array<Lanes, 1 + kVectors>;
  using Inputs = std::array<Lanes, kInputs>;

  const Formula& stack;
  Tile x, raw;
  int features;
  const Real* shared = nullptr;  ///< If not null, parameters common to all rows; replaces `raw`.
  /// If not null, the inputs of another vector of rows with the same parameters. Reusing those that do not
  /// depend on `x` lets the compiler hoist their terms out of a loop over rows.
  const Inputs* shared_inputs = nullptr;

  DGM_HOST_DEVICE Lanes load_parameter(int i) const {
    return shared != nullptr ? Lanes(shared[i]) : load(raw[i]);
  }

  /// Returns element `i` of each vector.
  DGM_HOST_DEVICE Elements load_elements(int i) const {
    Elements v;
    for (int j = 0; j < kVectors; ++j) v[1 + j] = load_parameter(j * features + i);
    v[0] = kCentered ? load(x[i]) - v[1] : load(x[i]);
    return v;
  }

  DGM_HOST_DEVICE Inputs compute_inputs() const {
    constexpr auto kSignature = Formula::kSignature;
    Inputs values;
    for (Lanes& input : values) input = 0;
    for (int i = 0; i < features; ++i) {
      const Elements v = load_elements(i);
      for (size_t k = 0; k < kDotCount; ++k)
        values[k] = values[k] + v[kSignature.dot_pairs[k][0]] * v[kSignature.dot_pairs[k][1]];
    }
    for (int k = 0; k < kScalars; ++k) values[kDotCount + k] = load_parameter(kVectors * features + k);
    for (size_t k = 0; shared_inputs != nullptr && k < kInputs; ++k) {
      if (k >= kDotCount || kSignature.dot_pairs[k][0] * kSignature.dot_pairs[k][1] != 0)
        values[k] = (*shared_inputs)[k];
    }
    return values;
  }

  /// Transforms `x` in place and returns the log-determinant.
  template <Direction kDirection>
  DGM_HOST_DEVICE Lanes apply() const {
    constexpr auto kSignature = Formula::kSignature;
    const auto displacement = evaluate<kDirection>(stack, features, compute_inputs());
    for (int i = 0; i < features; ++i) {
      const Elements v = load_elements(i);
      Lanes y = load(x[i]);
      for (size_t j = 0; j < kBasisSize; ++j) y = y + displacement.coefficients[j] * v[kSignature.basis[j]];
      store(y, x[i]);
    }
    return displacement.log_det;
  }

  /// Returns the gradient of the formula's inputs, given the output gradients `d_x` and `d_log_det`.
  DGM_HOST_DEVICE Inputs compute_input_gradients(const Displacement<Dual<kInputs>, kBasisSize>& y, Tile d_x,
                                                 Lanes d_log_det) const {
    constexpr auto kSignature = Formula::kSignature;
    Dual<kInputs> sum = apply_chain_rule(0, y.log_det, d_log_det);
    for (size_t j = 0; j < kBasisSize; ++j) {
      Lanes d_coefficient = 0;
      for (int i = 0; i < features; ++i)
        d_coefficient = d_coefficient + load(d_x[i]) * load_elements(i)[kSignature.basis[j]];
      sum = apply_chain_rule(0, sum, 1, y.coefficients[j], d_coefficient);
    }
    return sum.d;
  }

  /// Replaces the output gradient in `d_x` by the input gradient, and writes `d_raw`.
  template <Direction kDirection>
  DGM_HOST_DEVICE void backward(Lanes d_log_det, Tile d_x, Tile d_raw) const {
    constexpr auto kSignature = Formula::kSignature;
    const Inputs values = compute_inputs();
    std::array<Dual<kInputs>, kInputs> duals;
    for (size_t i = 0; i != kInputs; ++i) duals[i] = Dual<kInputs>(values[i], i);
    const auto y = evaluate<kDirection>(stack, features, duals);
    const Inputs d_in = compute_input_gradients(y, d_x, d_log_det);
    for (int i = 0; i < features; ++i) {
      const Elements v = load_elements(i);
      Elements d;
      for (Lanes& element : d) element = 0;
      for (size_t j = 0; j < kBasisSize; ++j) d[kSignature.basis[j]] = y.coefficients[j].value * load(d_x[i]);
      for (size_t k = 0; k < kDotCount; ++k) {
        const auto [a, b] = kSignature.dot_pairs[k];
        d[a] = d[a] + d_in[k] * v[b];
        d[b] = d[b] + d_in[k] * v[a];
      }
      if constexpr (kCentered) d[1] = d[1] - d[0];
      store(load(d_x[i]) + d[0], d_x[i]);
      for (int j = 0; j < kVectors; ++j) store(d[1 + j], d_raw[j * features + i]);
    }
    for (int k = 0; k < kScalars; ++k) store(d_in[kDotCount + k], d_raw[kVectors * features + k]);
  }
};
