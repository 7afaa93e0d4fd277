// Argument structs of the kernels in blocks.h. They are passed by value, so a launch copies nothing else to
// the device, and a graph can capture it.
#pragma once

#include "backends/cuda/kernels/jobs.h"

namespace dgm::device {

constexpr int kMaxBlockThreads = 256;
constexpr int kMaxTileRows = 32;
/// The number of spline bins for which the knots stay in registers.
constexpr int kFastBins = 8;
/// The outputs and inputs of the weights whose gradient one block computes.
constexpr int kGradientTileSize = 32;

/// A [rows, columns] array. If `data` is null, an input is zero and an output is skipped.
struct Matrix {
  float* data = nullptr;
  int64_t row_stride = 0, column_stride = 0;
};

/// The inputs or outputs of a sequence, or their gradients.
struct RowArrays {
  Matrix x, context, log_det;
};

template <class... Variants>
struct VariantUnion;
template <class... A, class... B, class... C>
struct VariantUnion<std::variant<A...>, std::variant<B...>, std::variant<C...>> {
  using Type = std::variant<A..., B..., C...>;
};
using AnyFormula = VariantUnion<Map, Stack, Score>::Type;

/// A formula, and for a density the number of consecutive features that it scores.
struct Run {
  AnyFormula formula;
  int features, parameters;
};

/// An op of a LayerSequence. A flow layer has one copy of its network and one run.
struct Step {
  enum class Kind : std::uint8_t { kLayer, kFactors, kPermutation };

  Kind kind;
  Direction direction;
  Activation activation;
  bool has_offsets;
  int layers, stages, copies;
  int first_start;  ///< In SequenceJob::starts: NetworkLayout::starts, and then LayerSpec::feature_starts.
  int first_input;  ///< The state's unit at which the inputs of a flow layer start.
  int first_parameter, first_run, run_count;
  int unit_count;   ///< Of all levels of the network.
  int point_count;  ///< The formulas' inputs that one copy records.
  /// The tape of a copy has its units, their gradients, the formulas' inputs, and the activations'
  /// derivatives.
  int first_tape_unit, tape_units;
  int first_gradient_tile, gradient_tiles;  ///< The latter for one copy.
  int64_t first_gradient;
  const int64_t* indices;
  int index_stride;
};

/// Takes `row_count` rows through a LayerSequence. Each block has `tile_rows` of them in shared memory, as
/// [units, rows]. The state, which is the context and then the features, comes first, and then the units of
/// one network.
struct SequenceJob {
  int features, context, step_count;
  int tile_rows;
  int64_t row_count;
  bool runs_forward, runs_backward;
  bool has_other_bins;  ///< Whether a spline has other than kFastBins bins.
  RowArrays in, out, d_out, d_in;
  float* tape;  ///< [units, tape_rows], or null.
  int64_t tape_rows;
  float* gradients;  ///< Of all parameters, one after another.
  std::array<Step, 64> steps;
  std::array<Run, 96> runs;
  std::array<const float*, 256> parameters;
  std::array<int16_t, 2048> starts;

  /// A stride of 8 modulo 16 keeps the loads of a tensor core's operands free of bank conflicts.
  constexpr int get_stride() const { return tile_rows == 8 ? 8 : tile_rows + 8; }
};

/// One AdamW step. Each block has up to kChunkSize elements of one tensor.
struct AdamJob {
  static constexpr int kChunkSize = 2048;

  struct Tensor {
    float *parameter, *first_moment, *second_moment;
    const float* gradient;
    int size, first_block;
  };

  int tensor_count, decayed_count, block_count;
  double weight_decay, clip_norm;
  const float *loss, *learning_rate;
  float* step_count;
  double* statistics;
  float* partial_sums;  ///< Each block's sum of squared gradients, and then the step count before this step.
  std::array<Tensor, 256> tensors;
};

/// A launch of one kernel.
struct BlockLaunch {
  enum class Kernel : std::uint8_t { kSequence, kWeightGradients, kGradientNorm, kAdam };

  Kernel kernel;
  std::variant<const SequenceJob*, const AdamJob*> job;
  int64_t block_count;
  int thread_count, shared_floats;
};

/// Launches on the cudaStream_t `stream`. Returns the CUDA error string, or null on success.
const char* launch_on_stream(const BlockLaunch& launch, void* stream);

}  // namespace dgm::device
