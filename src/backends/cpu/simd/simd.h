#pragma once

// The CPU kernels. They take raw pointers and sizes, and process one tile of rows per call. Within a tile
// every array is [units, rows], so SIMD lanes correspond to rows.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/adam_coefficients.h"
#include "dgm/ir/layer_spec.h"

namespace dgm::simd {

/// Rows per tile, chosen so that a layer's activations fit in cache.
constexpr int kTileRows = 64;

/// Tiles are padded to a multiple of the SIMD lane count, which divides kMaxLanes on every target.
constexpr int kMaxLanes = 16;

/// A non-owning view of a Program::Step.
struct Step {
  const LayerSpec* spec;
  const Factors* factors;
  const int64_t* indices;
  Direction direction;
  int first_parameter;  ///< Index into Job::parameters: per layer, a weight [outputs, inputs] and a bias.
};

/// A strided view of a [rows, columns] array. If `data` is null, an input is zero and an output is skipped.
template <class T>
struct Strided {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// The inputs or outputs of a sequence of steps, or their gradients.
template <class T>
struct StepArrays {
  Strided<T> x, context, log_det;
};

template <class T>
struct Job {
  std::span<const Step> steps;
  const T* const* parameters;
  int features;
  int context;
  bool is_single_row = false;  ///< One row and no tape, so networks use `forward_row`.
};

/// Buffers that accumulate parameter gradients over tiles. Null elements of `parameters` are skipped.
template <class T>
struct Gradients {
  T* const* parameters;
  bool overwrite;  ///< True for the first tile, when the buffers are uninitialised.
  int rows;        ///< The tile's row count, excluding padding.

  Gradients slice(int parameter) const { return {parameters + parameter, overwrite, rows}; }
};

struct RowRange {
  int64_t first;
  int count;
};

/// Returns the workspace per tile row for `layout`: hidden activations, their derivatives, and outputs.
inline int64_t count_network_units(const NetworkLayout& layout) {
  int64_t units = 0;
  for (int level = 1; level <= layout.layers(); ++level) {
    units += static_cast<int64_t>(layout.width(level)) * (level < layout.layers() ? 2 : 1);
  }
  return units;
}

/// Returns whether `step` is a Stack whose network is only a bias, which all rows then read in place.
inline bool has_shared_parameters(const Step& step) {
  return step.spec != nullptr && std::holds_alternative<Stack>(step.spec->map) &&
         step.spec->layout.layers() == 1 && step.spec->layout.width(0) == 0;
}

/// Returns the tape size per tile row of the network of `step`.
inline int64_t count_network_units(const Step& step) {
  if (step.factors != nullptr)
    return step.factors->is_taped()
               ? step.factors->layout.width(0) + count_network_units(step.factors->layout)
               : 0;
  return step.spec != nullptr && !has_shared_parameters(step) ? count_network_units(step.spec->layout) : 0;
}

/// Element counts per tile row of the `tape` and `scratch` arguments of `forward` and `backward`.
struct WorkspaceSize {
  int64_t tape = 0;
  int64_t scratch = 0;
};

template <class T>
WorkspaceSize compute_workspace_size(const Job<T>& job) {
  const int64_t state = job.context + job.features;
  WorkspaceSize units{.tape = state};
  for (const Step& step : job.steps) {
    units.tape += state + count_network_units(step);
    // The network's gradient, one transposed level and, for factors, the recomputed activations.
    const Factors* factors = step.factors;
    units.scratch =
        std::max(units.scratch, factors != nullptr
                                    ? 3 * (factors->layout.width(0) + count_network_units(factors->layout))
                                : step.spec != nullptr ? 2 * count_network_units(step.spec->layout)
                                                       : 0);
  }
  // In single-row mode the activations reuse the gradient's space, since a tile has kMaxLanes rows or more.
  // Add the log-determinant, one state, and two more states for a Stack's parameters and inputs.
  units.scratch += 3 * state + 1 + kMaxLanes;
  return units;
}

/// Runs the steps of `job` on `rows`. If `tape` is not null, records the values that `backward` needs.
template <class T>
void forward(const Job<T>& job, RowRange rows, const StepArrays<const T>& in, const StepArrays<T>& out,
             T* tape, T* scratch);

/// Backpropagates `d_out` to `d_in`, and accumulates into `d_parameters`.
template <class T>
void backward(const Job<T>& job, RowRange rows, const StepArrays<const T>& d_out, const StepArrays<T>& d_in,
              Gradients<T> d_parameters, T* tape, T* scratch);

/// Returns the offset of `level` in the `units` of `forward_row`. Each level is padded by kMaxLanes elements.
inline int64_t compute_level_offset(const NetworkLayout& layout, int level) {
  int64_t offset = 0;
  for (int previous = 0; previous < level; ++previous) offset += layout.width(previous) + kMaxLanes;
  return offset;
}

/// Computes the `units` of stages [`begin`, `end`) for one row, vectorised over each unit's inputs.
template <class T>
void forward_row(const NetworkLayout& layout, const T* const* parameters, int begin, int end, T* units);

/// Rows per tile for kernels with a fixed cost per tile, such as a mixture's horizontal reductions.
constexpr int kLongTileRows = 256;

/// A contiguous view of dgm::Gaussians. Term k is exp(log_factors[k] - |W_k (x - mean_k)|² / 2).
template <class T>
struct Mixture {
  const T *log_factors, *means, *whiteners;
  int components, features;
  bool diagonal;

  /// Returns the scratch element count per tile row.
  int64_t scratch_size() const { return 3 * int64_t{features} + 2 * components + 4; }

  /// Returns the row count of a component's statistics Σ r u uᵀ, where r is the weighted responsibility and u
  /// = (1, x - mean). They hold the lower triangle or, if `diagonal`, the first row and the diagonal.
  int64_t statistics_rows() const { return diagonal ? 2 : features + 1; }
};

/// The inputs and outputs of `evaluate_mixture`. All except `x` may be null.
template <class T>
struct MixtureArrays {
  Strided<const T> x, weight;
  Strided<T> log_joint, log_prob;
  double* sums;  ///< Accumulator of shape [components, statistics_rows(), features + 1].
  /// [rows, components]. Added to the log-joint, then overwritten with sqrt(weighted responsibility).
  Strided<T> log_offset = {};
};

template <class T>
void evaluate_mixture(const Mixture<T>& mixture, RowRange rows, const MixtureArrays<T>& arrays, T* scratch);

/// A mixture of dense Gaussians, and contiguous rows that each miss `missing_count` features. Equal patterns
/// are consecutive.
template <class T>
struct IncompleteMixture {
  /// Each ends in a dimension of `components`, which is a multiple of the lane count.
  const T *log_factors, *means, *whiteners, *precisions;
  int components, features, missing_count;
  int64_t rows;
  const T *x, *weights;
  const int64_t *patterns, *missing;  ///< Each row's pattern, and each pattern's ascending features.
  T* terms;  ///< [rows, components]. Gains the log-joint, and with `sums` becomes the weighted
             ///< responsibilities.
  T* log_prob;
  T* sums;  ///< [features + 1, features + 1, components], as in Mixture, or null to skip them and `log_prob`.

  int64_t scratch_size() const {
    return (int64_t{missing_count} * (missing_count + 1) + features + 2) * components;
  }
};

template <class T>
void evaluate_incomplete_mixture(const IncompleteMixture<T>& job, T* scratch);

/// Computes y = activation(weight x + bias). `x` is [inputs, rows] with column stride 1; `y` is contiguous.
template <class T>
void apply_affine(const Strided<const T>& weight, const T* bias, const Strided<const T>& x, int outputs,
                  int inputs, int rows, std::optional<Activation> activation, T* y);

/// Writes to `choice`, for each row of `logits` [rows, count], the first index whose cumulative probability
/// reaches `uniform`. `scratch` needs `count` + 1 elements per tile row.
template <class T>
void sample_categorical(int count, RowRange rows, const Strided<const T>& logits,
                        const Strided<const T>& uniform, const Strided<T>& choice, T* scratch);

/// A sparse matrix S with `entries` weighted indices in each of `rows`, for a table with `width` columns.
template <class T>
struct EmbeddingBags {
  const int64_t* indices;
  const T* weights;
  int64_t rows, entries, width;
};

/// Adds S `source` to `target`, or in the inverse `direction` Sᵀ `source`. Skips entries of weight 0.
template <class T>
void add_embedding_bags(const EmbeddingBags<T>& bags, Direction direction, const T* source, T* target);

/// Samples bits[i] ~ Bernoulli(probabilities[i]) as a deterministic function of `seed` and `first` + i.
template <class T>
void binarize(uint64_t seed, int64_t first, int64_t count, const T* probabilities, T* bits);

/// Applies Standardize to `x` [rows, columns]. `parameters` holds each column's center, scale, knee and skew.
/// The inverse also writes the elementwise `log_slopes`.
template <class T>
void standardize_columns(Direction direction, const T* parameters, int columns, RowRange rows,
                         const Strided<const T>& x, const Strided<T>& y, const Strided<T>& log_slopes);

template <class T>
double sum_of_squares(const T* values, int64_t count);

template <class T>
void apply_adam_step(const AdamCoefficients& coefficients, int64_t count, const T* gradients, T* parameters,
                     T* first_moments, T* second_moments);

}  // namespace dgm::simd
