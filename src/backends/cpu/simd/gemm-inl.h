// Matrix multiplication for block-triangular weights. The blocks have few rows, so BLAS call overhead and
// packing would exceed the arithmetic. Elements of A are broadcast in place, so there is no packed copy of
// the weights to invalidate.

/// Arguments of C[m, n] = initial value + A[m, k] B[k, n].
struct GemmArguments {
  const Real* a;
  int64_t a_row_stride, a_column_stride;
  const Real* b;
  int64_t b_stride;
  Real* c;
  int64_t c_stride;
  int m, n, k;
  const Real* bias = nullptr;  ///< If not null, row i is initialised to bias[i] instead of 0.
  bool accumulate = false;     ///< Whether to add the result to C.
  const int* row_k = nullptr;  ///< If not null, overrides `k` per row. Must be monotonic.
  const int* row_n = nullptr;  ///< If not null, overrides `n` per row. Must be non-decreasing.
};

/// Micro-kernel: computes `kRows` by `kVectors` vectors of C in registers. `kMasked` handles partial vectors.
template <int kRows, int kVectors, bool kMasked = false>
HWY_INLINE void multiply_block(const GemmArguments& p, int row, int column) {
  Vector sums[kRows][kVectors];
  for (int i = 0; i < kRows; ++i) {
    const Vector initial = p.bias != nullptr ? hn::Set(kTag, p.bias[row + i]) : hn::Zero(kTag);
    for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = initial;
      hwy::Prefetch(p.c + (row + i) * p.c_stride + column + j * kLanes);
    }
  }
  const auto remaining = static_cast<size_t>((p.row_n != nullptr ? p.row_n[row + kRows - 1] : p.n) - column);
  const auto add_term = [&](int i, const Real* weight, const Real* terms) HWY_ATTR {
    for (int j = 0; j < kVectors; ++j)
      sums[i][j] = hn::MulAdd(
          hn::Set(kTag, *weight),
          kMasked ? hn::LoadN(kTag, terms, remaining) : hn::LoadU(kTag, terms + j * kLanes), sums[i][j]);
  };
  const Real* a = p.a + row * p.a_row_stride;
  const Real* b = p.b + column;
  const auto add_terms = [&]() HWY_ATTR {
    for (int i = 0; i < kRows; ++i) add_term(i, a + i * p.a_row_stride, b);
    a += p.a_column_stride;
    b += p.b_stride;
  };
  int k = 0;
  for (; k + 2 <= p.k; k += 2) {
    // Prefetch the next rows of A, which are too short or too far apart for the hardware prefetcher.
    hwy::Prefetch(a + (kRows + ((k >> 1) & 7)) * p.a_row_stride);
    add_terms();
    add_terms();
  }
  if (k < p.k) add_terms();
  if (!kMasked && p.row_k != nullptr) {
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      for (k = 0; k < p.row_k[row + i] - p.k; ++k)
        add_term(i, a + i * p.a_row_stride + k * p.a_column_stride, b + k * p.b_stride);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) {
      Real* c = p.c + (row + i) * p.c_stride + column + j * kLanes;
      if constexpr (kMasked) {
        const auto count =
            static_cast<size_t>(std::max(0, (p.row_n != nullptr ? p.row_n[row + i] : p.n) - column));
        hn::StoreN(p.accumulate ? sums[i][j] + hn::LoadN(kTag, c, count) : sums[i][j], kTag, c, count);
      } else {
        hn::StoreU(p.accumulate ? sums[i][j] + hn::LoadU(kTag, c) : sums[i][j], kTag, c);
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void multiply_columns(const GemmArguments& p, int row, int column) {
  for (; column + kVectors * kLanes <= p.n; column += kVectors * kLanes) {
    multiply_block<kRows, kVectors>(p, row, column);
  }
  if constexpr (kVectors > 1) {
    multiply_columns<kRows, kVectors / 2>(p, row, column);
  } else {
    for (const int end = p.row_n != nullptr ? p.row_n[row + kRows - 1] : p.n; column < end; column += kLanes)
      multiply_block<kRows, 1, true>(p, row, column);
  }
}

template <int kRows>
[[gnu::flatten]] HWY_NOINLINE void multiply_rows(const GemmArguments& arguments, int row) {
  // Two FMA units with four-cycle latency need eight accumulators; the register file holds only a few more.
  constexpr int kAccumulators = HWY_REGISTERS * 3 / 4;
  constexpr int kVectors = std::min(8U, std::bit_floor(static_cast<unsigned>(kAccumulators / kRows)));
  GemmArguments p = arguments;  // a local copy that stores to C cannot alias; k and n become the rows' minima
  if (p.row_k != nullptr) p.k = std::min(p.row_k[row], p.row_k[row + kRows - 1]);
  if (p.row_n != nullptr) p.n = p.row_n[row];
  multiply_columns<kRows, kVectors>(p, row, 0);
}

void run_gemm(const GemmArguments& p) {
  constexpr std::array kKernels = {multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                                   multiply_rows<4>, multiply_rows<5>, multiply_rows<6>};
  constexpr int kMaxBlockRows = kKernels.size();
  for (int row = 0; row < p.m;) {
    const int remaining = p.m - row;
    const int rows = remaining <= kMaxBlockRows      ? remaining
                     : remaining < kMaxBlockRows + 3 ? remaining - 3
                                                     : kMaxBlockRows;  // split 7 rows as 4 + 3, not 6 + 1
    kKernels[rows - 1](p, row);
    row += rows;
  }
}

/// Computes y[m] = bias + A[m, k] x, in blocks of kRows rows.
void run_gemv(const Real* a, int64_t a_stride, int m, int k, const Real* x, const Real* bias, Real* y) {
  if (k == 0) {
    std::copy_n(bias, m, y);  // `a` may be null, and a masked load from null is slow
    return;
  }
  constexpr int kRows = 4;
  const int aligned_k = k / kLanes * kLanes;
  const auto remaining = static_cast<size_t>(k - aligned_k);
  const Vector x_tail = hn::LoadN(kTag, x + aligned_k, remaining);
  for (int row = 0; row < m; row += kRows) {
    std::array<const Real*, kRows> a_rows{};
    Vector sums[kRows];
    for (int i = 0; i < kRows; ++i) {
      a_rows[i] = a + std::min(row + i, m - 1) * a_stride;
      sums[i] = hn::LoadN(kTag, a_rows[i] + aligned_k, remaining) * x_tail;
    }
    for (int j = 0; j < aligned_k; j += kLanes) {
      for (int i = 0; i < kRows; ++i)
        sums[i] = hn::MulAdd(hn::LoadU(kTag, a_rows[i] + j), hn::LoadU(kTag, x + j), sums[i]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      if (row + i < m) y[row + i] = bias[row + i] + hn::ReduceSum(kTag, sums[i]);
    }
  }
}
