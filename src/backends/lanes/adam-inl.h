// The AdamW update of one vector of parameters.

struct AdamLanes {
  Lanes parameter, first_moment, second_moment;
};

// The moments of a unit with zero gradient would decay to denormals, which are slow.
DGM_INLINE Lanes flush_to_zero(Lanes x) { return where(abs(x) < 1e-30, 0, x); }

DGM_INLINE AdamLanes update_adam_lanes(const AdamCoefficients& f, const AdamLanes& old, Lanes gradient) {
  const Lanes g = gradient * f.gradient_scale;
  const Lanes first_moment =
      flush_to_zero(old.first_moment * AdamCoefficients::kBeta1 + g * (1 - AdamCoefficients::kBeta1));
  const Lanes second_moment =
      flush_to_zero(old.second_moment * AdamCoefficients::kBeta2 + g * g * (1 - AdamCoefficients::kBeta2));
  return {old.parameter * f.decay_factor - first_moment * f.step_size / (sqrt(second_moment) + f.epsilon),
          first_moment, second_moment};
}
