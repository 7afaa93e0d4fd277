// Elementwise maps with a fixed parameter count.

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::NormalScore /*map*/, const N& x,
                                       const std::array<N, 0>& /*raw*/) {
  return {x, log_standard_normal(x)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::NormalScore map, const N& x, const std::array<N, 0>& raw) {
  return {x, -forward(map, x, raw).log_det};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Shift /*map*/, const N& x, const std::array<N, 1>& raw) {
  return {x + raw[0], zeros_like(x)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Shift /*map*/, const N& y, const std::array<N, 1>& raw) {
  return {y - raw[0], zeros_like(y)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Affine map, const N& x, const std::array<N, 2>& raw) {
  const N s = soft_clip(raw[1], map.limit);
  return {(x + raw[0]) * exp(s), s};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Affine map, const N& y, const std::array<N, 2>& raw) {
  const N s = -soft_clip(raw[1], map.limit);
  return {y * exp(s) - raw[0], s};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Reparameterize /*map*/, const N& noise,
                                       const std::array<N, 2>& raw) {
  const N log_scale = bound_log_scale(raw[1]);
  const N scale = exp(log_scale);
  return {raw[0] + scale * noise, log_scale - (sqr(raw[0]) + sqr(scale) - 1) * 0.5};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Reparameterize map, const N& z, const std::array<N, 2>& raw) {
  return {(z - raw[0]) * exp(-bound_log_scale(raw[1])), -forward(map, z, raw).log_det};
}

constexpr double kMaxLogTail = 1.5;

/// Returns sinh(`argument`) and its log-derivative with respect to x. `argument` is an affine function of
/// `asinh_x` whose slope is exp(`log_slope`).
template <class N>
DGM_HOST_DEVICE BasicMapped<N> apply_sinh(const N& asinh_x, const N& argument, const N& log_slope) {
  return {(exp(argument) - exp(-argument)) * 0.5, log_slope + log_cosh(argument) - log_cosh(asinh_x)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::SinhArcsinh /*map*/, const N& x, const std::array<N, 2>& raw) {
  const N log_tail = soft_clip(raw[1], kMaxLogTail);
  const N asinh_x = asinh(x);
  return apply_sinh<N>(asinh_x, (asinh_x + raw[0]) * exp(log_tail), log_tail);
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::SinhArcsinh /*map*/, const N& y, const std::array<N, 2>& raw) {
  const N log_tail = soft_clip(raw[1], kMaxLogTail);
  const N asinh_y = asinh(y);
  return apply_sinh<N>(asinh_y, asinh_y * exp(-log_tail) - raw[0], -log_tail);
}

/// Returns `x`, or {0, -inf} where `outside` marks an input outside the map's range. Callers substitute a
/// valid input there before computing `x`, to keep gradients finite.
template <class Mask, class N>
DGM_HOST_DEVICE BasicMapped<N> mask_out_of_range(const Mask& outside, const BasicMapped<N>& x) {
  return {where(outside, 0, x.value), where(outside, -std::numeric_limits<double>::infinity(), x.log_det)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Exp /*map*/, const N& x, const std::array<N, 0>& /*raw*/) {
  return {exp(x), x};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Exp /*map*/, const N& y, const std::array<N, 0>& /*raw*/) {
  const auto outside = y <= 0;
  const N x = log(where(outside, 1, y));
  return mask_out_of_range(outside, BasicMapped<N>{x, -x});
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Softplus /*map*/, const N& x, const std::array<N, 0>& /*raw*/) {
  return {log1p_exp(x), -log1p_exp(-x)};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Softplus /*map*/, const N& y, const std::array<N, 0>& /*raw*/) {
  const auto outside = y <= 0;
  const N log_slope = log(-expm1(-where(outside, 1, y)));
  return mask_out_of_range(outside, BasicMapped<N>{y + log_slope, -log_slope});
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> forward(maps::Sigmoid /*map*/, const N& x, const std::array<N, 0>& /*raw*/) {
  return {sigmoid(x), x - log1p_exp(x) * 2};
}

template <class N>
DGM_HOST_DEVICE BasicMapped<N> inverse(maps::Sigmoid /*map*/, const N& y, const std::array<N, 0>& /*raw*/) {
  const auto outside = y * (1 - y) <= 0;
  const N p = where(outside, 0.5, y);
  const N log_p = log(p);
  const N log_complement = log(1 - p);
  return mask_out_of_range(outside, BasicMapped<N>{log_p - log_complement, -log_p - log_complement});
}
