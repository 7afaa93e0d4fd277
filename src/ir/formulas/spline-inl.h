// The rational-quadratic spline (Durkan et al. 2019, equations 4 to 8), rearranged so that the terms of each
// sum have the same sign. This keeps it finite and monotonic in float32 for any parameters.

/// A spline bin: {x0, x1, y0, y1} for the knots (x0, y0) and (x1, y1), then their unconstrained slopes.
template <class N>
using SplineBin = std::array<N, 6>;

/// Returns the softmax numerator for the bin size `raw`. Clipping keeps the ratio of any two bins below 1000.
template <class N>
DGM_HOST_DEVICE N compute_bin_weight(const N& raw) {
  return exp(soft_clip(raw, 3.45));
}

/// The spline within one bin, normalised to t = (x - x0) / (x1 - x0) and u = (y - y0) / (y1 - y0).
template <class N>
struct SplineSegment {
  N s, d0, d1;  // the bin's mean slope, and the slopes at its ends

  DGM_HOST_DEVICE explicit SplineSegment(const SplineBin<N>& bin)
      : s((bin[3] - bin[2]) / (bin[1] - bin[0])),
        d0(exp(soft_clip(bin[4], 6.9))),
        d1(exp(soft_clip(bin[5], 6.9))) {}

  /// Returns u(`t`) and log dy/dx.
  DGM_HOST_DEVICE BasicMapped<N> evaluate_segment(const N& t) const {
    const N r = 1 - t;
    const N lower_term = t * (s * t + d0 * r);
    const N upper_term = r * (s * r + d1 * t);
    const N scale = 1 / (lower_term + upper_term);
    return {lower_term * scale, log(sqr(s * scale) * (d1 * sqr(t) + s * t * r * 2 + d0 * sqr(r)))};
  }

  /// Returns t(`u`). The odds o = t / (1 - t) solve s (1 - u) o² + q o - s u = 0.
  DGM_HOST_DEVICE N invert_at(const N& u) const {
    const N low = s * u * 2;
    const N high = s * (1 - u) * 2;
    const N q = d0 * (1 - u) - d1 * u;
    const auto negative = q < 0;
    const N m = where(negative, -q, q) + sqrt(sqr(q) + low * high);
    return where(negative, m, low) / (m + where(negative, high, low));
  }
};

/// Interpolates linearly from `begin` to `end`, clamped so that rounding cannot exceed `end`.
template <class N>
DGM_HOST_DEVICE N interpolate(const N& begin, const N& end, const N& fraction) {
  const N point = begin + fraction * (end - begin);
  return where(point > end, end, point);
}

/// Returns `x`, wrapped into [-bound, bound] if `spline` is circular.
template <class N>
DGM_HOST_DEVICE N wrap_if_circular(const maps::Spline& spline, const N& x) {
  if (!spline.circular) return x;
  const N angle = x - floor(x * (0.5 / spline.bound) + 0.5) * (2 * spline.bound);
  return where(angle < -spline.bound, -spline.bound, where(angle > spline.bound, spline.bound, angle));
}

/// A spline input. An input in the linear tails is replaced by `fallback` before the spline is evaluated, so
/// that it cannot produce a NaN gradient.
template <class N>
struct SplinePoint {
  const N& x;
  bool circular;
  N wrapped;
  decltype(wrapped < 0) inside;

  DGM_HOST_DEVICE SplinePoint(const maps::Spline& spline, const N& point, const N& fallback)
      : x(point),
        circular(spline.circular),
        wrapped(wrap_if_circular(spline, x)),
        inside(abs(wrapped) < (circular ? 2 : 1) * spline.bound) {
    wrapped = where(inside, wrapped, fallback);
  }

  /// Returns the spline's `value` and `log_slope` inside the interval, and the identity map in the tails.
  DGM_HOST_DEVICE BasicMapped<N> select_output(const N& value, const N& log_slope) const {
    return {where(inside, circular ? value + (x - wrapped) : value, x), where(inside, log_slope, 0)};
  }
};

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(const maps::Spline& spline, const N& x, const SplineBin<N>& bin) {
  const auto& [x0, x1, y0, y1, raw0, raw1] = bin;
  const SplinePoint<N> point(spline, x, x0);
  const auto [u, log_slope] = SplineSegment<N>(bin).evaluate_segment((point.wrapped - x0) / (x1 - x0));
  return point.select_output(interpolate(y0, y1, u), log_slope);
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(const maps::Spline& spline, const N& y, const SplineBin<N>& bin) {
  const auto& [x0, x1, y0, y1, raw0, raw1] = bin;
  const SplinePoint<N> point(spline, y, y0);
  const SplineSegment<N> segment(bin);
  const N t = segment.invert_at((point.wrapped - y0) / (y1 - y0));
  return point.select_output(interpolate(x0, x1, t), -segment.evaluate_segment(t).log_det);
}
