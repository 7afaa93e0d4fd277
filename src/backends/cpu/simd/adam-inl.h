// Optimizer kernels on a contiguous range of parameters: the squared norm and the AdamW update.

[[gnu::flatten]] double run_sum_of_squares(const Real* values, int64_t count) {
  Lanes sum = 0;
  for_each_vector(count,
                  [&](const auto& read, const auto& /*write*/) HWY_ATTR { sum = sum + sqr(read(values)); });
  return hn::ReduceSum(kTag, sum.v);
}

[[gnu::flatten]] void run_adam(const AdamCoefficients& coefficients, int64_t count, const Real* gradients,
                               Real* parameters, Real* first_moments, Real* second_moments) {
  const AdamCoefficients f = coefficients;  // a local copy that the stores cannot alias
  for_each_vector(count, [&](const auto& read, const auto& write) HWY_ATTR {
    const AdamLanes next =
        update_adam_lanes(f, {read(parameters), read(first_moments), read(second_moments)}, read(gradients));
    write(next.parameter, parameters);
    write(next.first_moment, first_moments);
    write(next.second_moment, second_moments);
  });
}
