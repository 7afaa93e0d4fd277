// Wraps a SIMD vector in a number type on which the formulas can be instantiated.

using Tag = hn::ScalableTag<Real>;
using Vector = hn::Vec<Tag>;
using Mask = hn::Mask<Tag>;
constexpr Tag kTag;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kTag));
static_assert(kMaxLanes % kLanes == 0);

struct Lanes {
  Vector v;

  Lanes() = default;
  HWY_INLINE Lanes(Vector vector) : v(vector) {}
  HWY_INLINE Lanes(double constant) : v(hn::Set(kTag, static_cast<Real>(constant))) {}
};

HWY_INLINE Lanes load(const Real* from) { return hn::LoadU(kTag, from); }
HWY_INLINE void store(Lanes x, Real* to) { hn::StoreU(x.v, kTag, to); }

/// Calls `body(read, write)` for each vector of `count` elements. The last vector may be partial.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    body([=](const Real* from) HWY_ATTR { return load(from + i); },
         [=](Lanes x, Real* to) HWY_ATTR { store(x, to + i); });
  const auto remaining = static_cast<size_t>(count - i);
  if (remaining > 0)
    body([=](const Real* from) HWY_ATTR { return Lanes(hn::LoadN(kTag, from + i, remaining)); },
         [=](Lanes x, Real* to) HWY_ATTR { hn::StoreN(x.v, kTag, to + i, remaining); });
}

HWY_INLINE Lanes operator-(Lanes a) { return hn::Neg(a.v); }
HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return hn::Add(a.v, b.v); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return hn::Div(a.v, b.v); }
HWY_INLINE Mask operator<(Lanes a, Lanes b) { return hn::Lt(a.v, b.v); }
HWY_INLINE Mask operator>(Lanes a, Lanes b) { return hn::Gt(a.v, b.v); }
HWY_INLINE Mask operator<=(Lanes a, Lanes b) { return hn::Le(a.v, b.v); }
HWY_INLINE Mask operator==(Lanes a, Lanes b) { return hn::Eq(a.v, b.v); }

HWY_INLINE void accumulate_lanes(Lanes x, Real* to) { store(load(to) + x, to); }

HWY_INLINE Lanes where(Mask mask, Lanes a, Lanes b) { return hn::IfThenElse(mask, a.v, b.v); }
HWY_INLINE Lanes abs(Lanes x) { return hn::Abs(x.v); }
HWY_INLINE Lanes sqrt(Lanes x) { return hn::Sqrt(x.v); }
HWY_INLINE Lanes relu(Lanes x) { return where(x < 0, 0, x); }

HWY_INLINE Lanes floor(Lanes x) { return hn::Floor(x.v); }
HWY_INLINE Lanes zeros_like(Lanes /*x*/) { return 0; }
HWY_INLINE Lanes stop_gradient(Lanes x) { return x; }

/// Returns whether `mask` is true in every lane. Used to exit loops early.
HWY_INLINE bool is_all_true(Mask mask) { return hn::AllTrue(kTag, mask); }

/// Returns `x` limited to [`low`, `high`]. Unlike Highway's Clamp, it propagates NaN on every target.
HWY_INLINE Lanes clamp(Lanes x, Lanes low, Lanes high) {
  // The x86 instructions return their second operand if either is NaN.
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2) return hn::Min(high.v, hn::Max(low.v, x.v));
  return where(x < low, low, where(x > high, high, x));
}

/// eˣ as `power` (1 + `excess`) in float32, to a relative error of 2e-7. It takes half the operations of
/// Highway's Exp, which dominates splines and activations, and Highway's FastExp is 40 times less accurate.
struct SplitExponential {
  Lanes power, excess;

  /// Requires `x` log2(e) in (-127.5, 128.5). At those ends `power` is 0 and infinity.
  HWY_INLINE explicit SplitExponential(Lanes x) {
    // Adding this rounds to an integer, and leaves the biased exponent in the low bits.
    constexpr double kRoundingOffset = 0x1.8p23 + 127;
    // The minimax polynomial of (2ʳ - 1) / r on [-1/2, 1/2].
    constexpr std::array kCoefficients = {0.693147144, 0.240223513, 0.0555050021, 0.00966624576,
                                          0.00133335388};
    const Lanes shifted = x * std::numbers::log2e + kRoundingOffset;
    const Lanes r = hn::MulSub(x.v, Lanes(std::numbers::log2e).v, (shifted - kRoundingOffset).v);
    power = hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted.v)));
    const auto [c1, c2, c3, c4, c5] = kCoefficients;
    const Lanes r2 = r * r;
    excess = r * c1 + r2 * ((r * c3 + c2) + r2 * (r * c5 + c4));
  }
};

constexpr bool kIsFloat32 = std::is_same_v<Real, float>;

HWY_INLINE Lanes exp(Lanes x) {
  if constexpr (kIsFloat32) {
    const SplitExponential parts(clamp(x, -88, 88.7));
    return parts.power * (parts.excess + 1);
  }
  // Highway's Exp neither overflows to infinity nor propagates NaN.
  return where(x < std::numeric_limits<Real>::max_exponent * std::numbers::ln2, hn::Exp(kTag, x.v),
               x * std::numeric_limits<double>::infinity());
}

HWY_INLINE Lanes tanh(Lanes x) {
  if constexpr (!kIsFloat32) return hn::Tanh(kTag, x.v);
  const SplitExponential parts(clamp(x + x, -20, 20));
  const Lanes numerator = parts.power * parts.excess + (parts.power - 1);
  return numerator / (numerator + 2);
}

/// log1p requires `x` >= 0, and expm1 requires `x` <= 0.
HWY_INLINE Lanes log1p(Lanes x) { return hn::Log1p(kTag, x.v); }
HWY_INLINE Lanes expm1(Lanes x) { return hn::Expm1(kTag, x.v); }

HWY_INLINE Lanes asinh(Lanes x) { return Lanes(hn::CallAsinh(kTag, x.v)) + x * 0; }

/// Requires `x` > 0. Highway's Log returns finite values for NaN and infinity; adding 0 x makes them NaN.
HWY_INLINE Lanes log(Lanes x) { return Lanes(hn::Log(kTag, x.v)) + x * 0; }

HWY_INLINE Lanes sigmoid(Lanes x) { return 1 / (exp(-x) + 1); }
