// Forward-mode automatic differentiation. Evaluating a formula on Dual<n> yields its derivatives with respect
// to n inputs, so formulas need no hand-written gradients.

/// Elementwise operations on n derivatives. They are pack expansions, since nvcc takes minutes to unroll as
/// many loops.
template <size_t n, class = std::make_index_sequence<n>>
struct Derivatives;

template <size_t n, size_t... i>
struct Derivatives<n, std::index_sequence<i...>> {
  using Array = std::array<Lanes, n>;

  DGM_INLINE static Array make_unit(size_t index) { return {Lanes(i == index ? 1.0 : 0.0)...}; }
  DGM_INLINE static Array scale(const Array& a, Lanes factor) { return {(a[i] * factor)...}; }
  DGM_INLINE static Array combine(const Array& a, Lanes a_factor, const Array& b, Lanes b_factor) {
    return {(a[i] * a_factor + b[i] * b_factor)...};
  }
  DGM_INLINE static Array select(Mask mask, const Array& a, const Array& b) {
    return {where(mask, a[i], b[i])...};
  }
};

template <size_t n>
struct Dual {
  Lanes value;
  std::array<Lanes, n> d;

  Dual() = default;
  DGM_INLINE Dual(Lanes constant) : Dual(constant, n) {}
  DGM_INLINE Dual(Lanes x, const std::array<Lanes, n>& derivatives) : value(x), d(derivatives) {}

  /// Constructs the independent variable with index `input`, or a constant if `input` is n.
  DGM_INLINE Dual(Lanes x, size_t input) : value(x), d(Derivatives<n>::make_unit(input)) {}
};

/// Applies the chain rule: returns f(`a`), given its `value` and derivative `df_da`.
template <size_t n>
DGM_INLINE Dual<n> apply_chain_rule(Lanes value, const Dual<n>& a, Lanes df_da) {
  return {value, Derivatives<n>::scale(a.d, df_da)};
}

/// Applies the chain rule: returns f(`a`, `b`), given its `value` and partial derivatives.
template <size_t n>
DGM_INLINE Dual<n> apply_chain_rule(Lanes value, const Dual<n>& a, Lanes df_da, const Dual<n>& b,
                                    Lanes df_db) {
  return {value, Derivatives<n>::combine(a.d, df_da, b.d, df_db)};
}

template <size_t n>
DGM_INLINE Dual<n> where(Mask mask, const Dual<n>& a, const Dual<n>& b) {
  return {where(mask, a.value, b.value), Derivatives<n>::select(mask, a.d, b.d)};
}

// Differentiation rules, one per line.
// clang-format off
#define DGM_RULE template <size_t n> DGM_INLINE auto
DGM_RULE where(Mask mask, const Dual<n>& a, double b) { return where(mask, a, Dual<n>(Lanes(b))); }
DGM_RULE where(Mask mask, double a, const Dual<n>& b) { return where(mask, Dual<n>(Lanes(a)), b); }

DGM_RULE operator<(const Dual<n>& a, double b) { return a.value < b; }
DGM_RULE operator<=(const Dual<n>& a, double b) { return a.value <= b; }
DGM_RULE operator>(const Dual<n>& a, double b) { return a.value > b; }
DGM_RULE operator>(const Dual<n>& a, const Dual<n>& b) { return a.value > b.value; }

DGM_RULE operator-(const Dual<n>& a) { return apply_chain_rule(-a.value, a, -1); }
DGM_RULE operator+(const Dual<n>& a, double b) { return apply_chain_rule(a.value + b, a, 1); }
DGM_RULE operator-(const Dual<n>& a, double b) { return apply_chain_rule(a.value - b, a, 1); }
DGM_RULE operator-(double a, const Dual<n>& b) { return apply_chain_rule(a - b.value, b, -1); }
DGM_RULE operator*(const Dual<n>& a, double b) { return apply_chain_rule(a.value * b, a, b); }
DGM_RULE operator/(double a, const Dual<n>& b) { const Lanes f = a / b.value; return apply_chain_rule(f, b, -f / b.value); }
DGM_RULE operator+(const Dual<n>& a, const Dual<n>& b) { return apply_chain_rule(a.value + b.value, a, 1, b, 1); }
DGM_RULE operator-(const Dual<n>& a, const Dual<n>& b) { return apply_chain_rule(a.value - b.value, a, 1, b, -1); }
DGM_RULE operator*(const Dual<n>& a, const Dual<n>& b) { return apply_chain_rule(a.value * b.value, a, b.value, b, a.value); }
DGM_RULE operator/(const Dual<n>& a, const Dual<n>& b) {
  const Lanes f = a.value / b.value;
  const Lanes reciprocal = 1 / b.value;
  return apply_chain_rule(f, a, reciprocal, b, -f * reciprocal);
}

DGM_RULE stop_gradient(const Dual<n>& a) { return a.value; }
DGM_RULE zeros_like(const Dual<n>& /*a*/) { return Dual<n>(Lanes(0)); }
DGM_RULE floor(const Dual<n>& a) { return Dual<n>(floor(a.value)); }
DGM_RULE abs(const Dual<n>& a) { return apply_chain_rule(abs(a.value), a, where(a < 0, -1, 1)); }
DGM_RULE relu(const Dual<n>& a) { return apply_chain_rule(relu(a.value), a, where(a > 0, 1, 0)); }
DGM_RULE log(const Dual<n>& a) { return apply_chain_rule(log(a.value), a, 1 / a.value); }
DGM_RULE log1p(const Dual<n>& a) { return apply_chain_rule(log1p(a.value), a, 1 / (a.value + 1)); }
DGM_RULE asinh(const Dual<n>& a) { return apply_chain_rule(asinh(a.value), a, 1 / sqrt(a.value * a.value + 1)); }
DGM_RULE expm1(const Dual<n>& a) { const Lanes f = expm1(a.value); return apply_chain_rule(f, a, f + 1); }
DGM_RULE exp(const Dual<n>& a) { const Lanes f = exp(a.value); return apply_chain_rule(f, a, f); }
DGM_RULE sqrt(const Dual<n>& a) { const Lanes f = sqrt(a.value); return apply_chain_rule(f, a, 0.5 / f); }
DGM_RULE tanh(const Dual<n>& a) { const Lanes f = tanh(a.value); return apply_chain_rule(f, a, 1 - f * f); }
DGM_RULE sigmoid(const Dual<n>& a) { const Lanes f = sigmoid(a.value); return apply_chain_rule(f, a, f * (1 - f)); }
#undef DGM_RULE
// clang-format on
