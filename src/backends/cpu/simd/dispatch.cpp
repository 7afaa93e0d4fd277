// Compiles the kernels for each instruction set with the number type DGM_REAL, and dispatches at run time.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/cpu/simd/simd.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/dispatch.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dgm::simd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Real = DGM_REAL;

// Each header depends on the preceding ones.
// clang-format off
#include "backends/cpu/simd/lanes-inl.h"
#include "backends/lanes/all-inl.h"
#include "backends/lanes/logits-inl.h"
#include "backends/lanes/adam-inl.h"
#include "backends/cpu/simd/tile-inl.h"
#include "backends/cpu/simd/gemm-inl.h"
#include "backends/cpu/simd/network-inl.h"
#include "backends/cpu/simd/map-inl.h"
#include "backends/cpu/simd/stack-inl.h"
#include "backends/cpu/simd/scores-inl.h"
#include "backends/cpu/simd/factors-inl.h"
#include "backends/cpu/simd/steps-inl.h"
#include "backends/cpu/simd/mixture-inl.h"
#include "backends/cpu/simd/incomplete-mixture-inl.h"
#include "backends/cpu/simd/embedding-inl.h"
#include "backends/cpu/simd/adam-inl.h"
#include "backends/cpu/simd/standardize-inl.h"
#include "backends/cpu/simd/binarize-inl.h"
// clang-format on

}  // namespace
}  // namespace dgm::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dgm::simd {

using Real = DGM_REAL;

HWY_EXPORT(run_forward);
HWY_EXPORT(run_backward);
HWY_EXPORT(run_mixture);
HWY_EXPORT(run_incomplete_mixture);
HWY_EXPORT(run_forward_row);
HWY_EXPORT(run_sum_of_squares);
HWY_EXPORT(run_adam);
HWY_EXPORT(run_affine);
HWY_EXPORT(run_sample_categorical);
HWY_EXPORT(run_embedding_bags);
HWY_EXPORT(run_binarize);
HWY_EXPORT(run_standardize_columns);

template <>
void apply_affine(const Strided<const Real>& weight, const Real* bias, const Strided<const Real>& x,
                  int outputs, int inputs, int rows, std::optional<Activation> activation, Real* y) {
  HWY_DYNAMIC_DISPATCH(run_affine)(weight, bias, x, outputs, inputs, rows, activation, y);
}

template <>
void add_embedding_bags(const EmbeddingBags<Real>& bags, Direction direction, const Real* source,
                        Real* target) {
  HWY_DYNAMIC_DISPATCH(run_embedding_bags)(bags, direction, source, target);
}

template <>
void binarize(uint64_t seed, int64_t first, int64_t count, const Real* probabilities, Real* bits) {
  HWY_DYNAMIC_DISPATCH(run_binarize)(seed, first, count, probabilities, bits);
}

template <>
void sample_categorical(int count, RowRange rows, const Strided<const Real>& logits,
                        const Strided<const Real>& uniform, const Strided<Real>& choice, Real* scratch) {
  HWY_DYNAMIC_DISPATCH(run_sample_categorical)(count, rows, logits, uniform, choice, scratch);
}

template <>
void standardize_columns(Direction direction, const Real* parameters, int columns, RowRange rows,
                         const Strided<const Real>& x, const Strided<Real>& y,
                         const Strided<Real>& log_slopes) {
  HWY_DYNAMIC_DISPATCH(run_standardize_columns)(direction, parameters, columns, rows, x, y, log_slopes);
}

template <>
double sum_of_squares(const Real* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(run_sum_of_squares)(values, count);
}

template <>
void apply_adam_step(const AdamCoefficients& coefficients, int64_t count, const Real* gradients,
                     Real* parameters, Real* first_moments, Real* second_moments) {
  HWY_DYNAMIC_DISPATCH(run_adam)(coefficients, count, gradients, parameters, first_moments, second_moments);
}

template <>
void forward_row(const NetworkLayout& layout, const Real* const* parameters, int begin, int end,
                 Real* units) {
  HWY_DYNAMIC_DISPATCH(run_forward_row)(layout, parameters, begin, end, units);
}

template <>
void evaluate_mixture(const Mixture<Real>& mixture, RowRange rows, const MixtureArrays<Real>& arrays,
                      Real* scratch) {
  HWY_DYNAMIC_DISPATCH(run_mixture)(mixture, rows, arrays, scratch);
}

template <>
void evaluate_incomplete_mixture(const IncompleteMixture<Real>& job, Real* scratch) {
  HWY_DYNAMIC_DISPATCH(run_incomplete_mixture)(job, scratch);
}

template <>
void forward(const Job<Real>& job, RowRange rows, const StepArrays<const Real>& in,
             const StepArrays<Real>& out, Real* tape, Real* scratch) {
  HWY_DYNAMIC_DISPATCH(run_forward)(job, rows, in, out, tape, scratch);
}

template <>
void backward(const Job<Real>& job, RowRange rows, const StepArrays<const Real>& d_out,
              const StepArrays<Real>& d_in, Gradients<Real> d_parameters, Real* tape, Real* scratch) {
  HWY_DYNAMIC_DISPATCH(run_backward)(job, rows, d_out, d_in, d_parameters, tape, scratch);
}

}  // namespace dgm::simd
#endif
