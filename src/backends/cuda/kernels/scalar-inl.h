// The formulas on the scalars of a GPU thread, for the number type `Real`.

/// The Lanes type of a GPU thread: a single scalar.
struct Lanes {
  Real v;

  Lanes() = default;
  DGM_INLINE Lanes(double value) : v(static_cast<Real>(value)) {}
};

using Mask = bool;

// clang-format off
DGM_INLINE Lanes load(const Real* from) { return *from; }
DGM_INLINE void store(Lanes x, Real* to) { *to = x.v; }
DGM_INLINE Lanes operator-(Lanes a) { return -a.v; }
DGM_INLINE Lanes operator+(Lanes a, Lanes b) { return a.v + b.v; }
DGM_INLINE Lanes operator-(Lanes a, Lanes b) { return a.v - b.v; }
DGM_INLINE Lanes operator*(Lanes a, Lanes b) { return a.v * b.v; }
DGM_INLINE Lanes operator/(Lanes a, Lanes b) { return a.v / b.v; }
DGM_INLINE Mask operator<(Lanes a, Lanes b) { return a.v < b.v; }
DGM_INLINE Mask operator>(Lanes a, Lanes b) { return a.v > b.v; }
DGM_INLINE Mask operator<=(Lanes a, Lanes b) { return a.v <= b.v; }
DGM_INLINE Mask operator==(Lanes a, Lanes b) { return a.v == b.v; }
DGM_INLINE Lanes where(Mask mask, Lanes a, Lanes b) { return mask ? a : b; }
DGM_INLINE bool is_all_true(Mask mask) { return mask; }
DGM_INLINE Lanes stop_gradient(Lanes x) { return x; }
DGM_INLINE Lanes zeros_like(Lanes /*x*/) { return 0; }
DGM_INLINE Lanes relu(Lanes x) { return where(x < 0, 0, x); }
DGM_INLINE Lanes abs(Lanes x) { return std::fabs(x.v); }
DGM_INLINE Lanes floor(Lanes x) { return std::floor(x.v); }
DGM_INLINE Lanes sqrt(Lanes x) { return std::sqrt(x.v); }
DGM_INLINE Lanes exp(Lanes x) { return std::exp(x.v); }
DGM_INLINE Lanes expm1(Lanes x) { return std::expm1(x.v); }
DGM_INLINE Lanes log(Lanes x) { return std::log(x.v); }
DGM_INLINE Lanes log1p(Lanes x) { return std::log1p(x.v); }
DGM_INLINE Lanes tanh(Lanes x) { return std::tanh(x.v); }
DGM_INLINE Lanes asinh(Lanes x) { return std::asinh(x.v); }
DGM_INLINE Lanes sigmoid(Lanes x) { return 1 / (exp(-x) + 1); }
// clang-format on

#include "backends/lanes/all-inl.h"
