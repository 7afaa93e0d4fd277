// The functions of generated C that the CPU back end has in SIMD instead. A blank line separates functions.

static void copy_values(double* to, const double* from, long count) {
  for (long i = 0; i < count; ++i) to[i] = from[i];
}

// A negative index i selects constants[-1 - i].
static void gather_values(double* result, long count, const long* indices, const double* values,
                          const double* constants) {
  for (long i = 0; i < count; ++i)
    result[i] = indices[i] < 0 ? constants[-1 - indices[i]] : values[indices[i]];
}

// Computes log p(x, k) of a Gaussian mixture. Each whitener is diagonal if `block_size` is 1, and otherwise
// lower triangular.
static void compute_log_joints(double* result, long components, const double* log_factors,
                               const double* means, const double* whiteners, const double* x, long size,
                               long block_size) {
  for (long k = 0; k < components; ++k, means += size) {
    result[k] = log_factors[k];
    for (long i = 0; i < size; ++i, whiteners += block_size) {
      const long first = block_size == 1 ? i : 0;
      double z = 0;
      for (long j = first; j <= i; ++j) z += whiteners[j - first] * (x[j] - means[j]);
      result[k] -= z * z / 2;
    }
  }
}

// Adds the inputs `x` of the stages [begin, end) to the outputs `y` that depend on them. The rows of `table`
// hold each stage's first input, first output and first weight. The biases are the first weights.
static void run_float_layer(const float* weights, const long* table, long stages, long begin, long end,
                            const double* x, double* y) {
  const long* const output_starts = table + stages + 1;
  const long* const weight_starts = output_starts + stages + 1;
  for (long j = 0; begin == 0 && j < output_starts[stages]; ++j) y[j] = weights[j];
  for (long stage = begin; stage < end; ++stage) {
    const long n = output_starts[stages] - output_starts[stage];
    const float* restrict w = weights + weight_starts[stage];
    double* restrict sums = y + output_starts[stage];
    long i = table[stage];
    for (; i + 4 <= table[stage + 1]; i += 4, w += 4 * n) {
      const double a = x[i], b = x[i + 1], c = x[i + 2], d = x[i + 3];
      for (long j = 0; j < n; ++j)
        sums[j] = sums[j] + a * w[j] + b * w[n + j] + c * w[2 * n + j] + d * w[3 * n + j];
    }
    for (; i + 2 <= table[stage + 1]; i += 2, w += 2 * n) {
      const double a = x[i], b = x[i + 1];
      for (long j = 0; j < n; ++j) sums[j] = sums[j] + a * w[j] + b * w[n + j];
    }
    if (i < table[stage + 1]) {
      const double a = x[i];
      for (long j = 0; j < n; ++j) sums[j] += a * w[j];
    }
  }
}
