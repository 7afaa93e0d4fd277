// The ops of a Program that take more than one expression. This is both C++ and C99: the row interpreter
// includes it, and the C export copies the functions that it needs. A blank line separates functions.

static void take_values(double* result, long count, const double* table, long table_size,
                        const double* indices) {
  for (long i = 0; i < count; ++i) {
    const double index = indices[i] + 0.5;
    result[i] = table[index >= (double)table_size ? table_size - 1 : index > 0 ? (long)index : 0];
  }
}

static void search_sorted(double* result, long count, const double* table, const long* offsets,
                          const double* x) {
  for (long i = 0; i < count; ++i) {
    long low = offsets[i];
    for (long high = offsets[i + 1]; low < high;) {
      const long middle = low + (high - low) / 2;
      if (table[middle] < x[i]) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    result[i] = (double)(low - offsets[i]);
  }
}

static double compute_sum(const double* x, long count) {
  double sum = 0;
  for (long i = 0; i < count; ++i) sum += x[i];
  return sum;
}

static double compute_max(const double* x, long count) {
  double max_value = x[0];
  for (long i = 1; i < count; ++i) max_value = x[i] > max_value ? x[i] : max_value;
  return max_value;
}

static double compute_log_sum_exp(const double* x, long count) {
  const double max_term = compute_max(x, count);
  double sum = 0;
  if (isinf(max_term)) return max_term;
  for (long i = 0; i < count; ++i) sum += exp(x[i] - max_term);
  return max_term + log(sum);
}

static double compute_log_add_exp(double a, double b) {
  const double terms[2] = {a, b};
  return compute_log_sum_exp(terms, 2);
}

static double compute_dot(const double* a, const double* b, long count) {
  double sum = 0;
  for (long i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

static void multiply_matrices(double* result, const double* a, long a_rows, const double* b, long b_rows,
                              long depth) {
  for (long i = 0; i < a_rows; ++i) {
    for (long j = 0; j < b_rows; ++j)
      result[i * b_rows + j] = compute_dot(a + i * depth, b + j * depth, depth);
  }
}

// Runs a Cholesky factorization in `scratch` [size + 1, size], whose rows may be `matrix` and `x` themselves.
static void compute_mahalanobis(double* result, const double* matrix, const double* x, long size,
                                double* scratch) {
  double* const whitened = scratch + size * size;
  result[0] = result[1] = 0;
  for (long i = 0; i < size; ++i) {
    double* const row = scratch + i * size;
    for (long j = 0; j <= i; ++j) {
      const double residual = matrix[i * size + j] - compute_dot(row, scratch + j * size, j);
      row[j] = j < i ? residual / scratch[j * size + j] : sqrt(residual);
    }
    whitened[i] = (x[i] - compute_dot(row, whitened, i)) / row[i];
    result[0] += whitened[i] * whitened[i];
    result[1] += log(row[i]);
  }
}

// `scratch` has an entry for each of the `categories`.
static void sample_categories(double* result, long count, const double* logits, long categories,
                              const double* noise, double* scratch) {
  for (long i = 0; i < count; ++i, logits += categories) {
    const double max_logit = compute_max(logits, categories);
    double total = 0;
    for (long k = 0; k < categories; ++k) scratch[k] = total += exp(logits[k] - max_logit);
    const double threshold = erfc(noise[i] / -sqrt(2.0)) / 2 * total;
    result[i] = 0;
    for (long k = 0; k + 1 < categories; ++k) result[i] += scratch[k] < threshold ? 1 : 0;
  }
}

static long count_observed(const double* x, long size) {
  long count = 0;
  for (long i = 0; i < size; ++i) count += isnan(x[i]) ? 0 : 1;
  return count;
}

// Computes log p(the entries of `x` that are not NaN, k). The covariances are blocks of `block_size`
// features: 1 if they are diagonal, and otherwise `size`. `scratch` is [block_size + 1, block_size].
static void compute_marginal_log_joints(double* result, long components, const double* log_weights,
                                        const double* means, const double* covariances, const double* x,
                                        long size, long block_size, double* scratch) {
  const double log_sqrt_two_pi = 0.91893853320467274;
  for (long k = 0; k < components; ++k) {
    result[k] = log_weights[k];
    for (long first = 0; first < size; first += block_size) {
      const long count = count_observed(x + first, block_size);
      double* entry = scratch;
      double* deviation = scratch + count * count;
      double terms[2];
      for (long i = first; i < first + block_size; ++i) {
        if (isnan(x[i])) continue;
        *deviation++ = x[i] - means[k * size + i];
        for (long j = 0; j < block_size; ++j) {
          if (!isnan(x[first + j])) *entry++ = covariances[(k * size + i) * block_size + j];
        }
      }
      compute_mahalanobis(terms, scratch, scratch + count * count, count, scratch);
      result[k] -= terms[0] / 2 + terms[1] + (double)count * log_sqrt_two_pi;
    }
  }
}
