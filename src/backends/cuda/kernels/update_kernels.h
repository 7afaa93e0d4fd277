// The kernels of a training step after the backward pass. Every sum has a fixed order, so a step is
// deterministic.
#pragma once

#include "backends/cuda/kernels/tile_network.h"

namespace dgm::device::f32 {

/// Each block sums delta × input over all rows of the tape, for a square tile of one layer's weights. The
/// biases are the weights of one more input, whose value is 1.
struct WeightGradientKernel {
  using Job = SequenceJob;
  static constexpr int kMinBlocks = 2;
  static constexpr int kSize = kGradientTileSize;

  struct WeightTile {
    int step, copy, layer, first_output, first_input;
    int64_t first_gradient;  // of the layer
  };

  DGM_DEVICE static WeightTile find_tile(const SequenceJob& job) {
    auto index = static_cast<int>(get_block_index());
    WeightTile tile{};
    while (tile.step + 1 < job.step_count && job.steps[tile.step + 1].first_gradient_tile <= index)
      ++tile.step;
    const Step& step = job.steps[tile.step];
    tile.copy = (index - step.first_gradient_tile) / step.gradient_tiles;
    index = (index - step.first_gradient_tile) % step.gradient_tiles;
    const NetworkView network{job, step, tile.copy};
    for (tile.first_gradient = step.first_gradient;; ++tile.layer) {
      const int inputs = network.get_width(tile.layer);
      const int outputs = network.get_width(tile.layer + 1);
      const int column_count = inputs / kSize + 1;
      tile.first_output = index / column_count * kSize;
      tile.first_input = index % column_count * kSize;
      if (tile.first_output < outputs) return tile;
      index -= (outputs + kSize - 1) / kSize * column_count;
      tile.first_gradient += int64_t{step.copies} * outputs * (inputs + 1);
    }
  }

  /// Writes this warp's sums over its share of the rows to `partial` [kSize, kSize]. The order of the terms
  /// is free, so each thread takes two adjacent rows.
  DGM_DEVICE static void sum_rows(const NetworkView& network, const WeightTile& tile, int64_t row_count,
                                  float* partial) {
    const int group = get_thread_index() % kWarpSize / 4;
    const int column = get_thread_index() % 4;
    const int inputs = network.get_width(tile.layer);
    const int outputs = network.get_width(tile.layer + 1);
    const Tile values = network.get_taped_units(2 * column).slice(network.get_offset(tile.layer));
    const Tile deltas = network.get_taped_deltas(2 * column).slice(network.get_offset(tile.layer + 1));
    std::array<Accumulator, 8> sums;
    for (int64_t row = get_thread_index() / kWarpSize * 8; row < row_count;
         row += get_thread_count() / kWarpSize * 8) {
      std::array<float, 8> a{}, b{};
      DGM_UNROLL(8)
      for (int i = 0; i < 8; ++i) {
        const int output = tile.first_output + i / 2 * 8 + group;
        const int input = tile.first_input + i / 2 * 8 + group;
        a[i] = output < outputs ? deltas[output][row + i % 2] : 0;
        b[i] = input < inputs ? values[input][row + i % 2] : 1;
      }
      DGM_UNROLL(8)
      for (int i = 0; i < 8; ++i) {
        const int m = i / 4 * 4;
        sums[i].add_product({a[m], a[m + 2], a[m + 1], a[m + 3]}, b[i % 4 * 2], b[i % 4 * 2 + 1]);
      }
    }
    DGM_UNROLL(32)
    for (int i = 0; i < 32; ++i)
      partial[(i / 16 * 16 + i % 4 / 2 * 8 + group) * kSize + i / 4 % 4 * 8 + 2 * column + i % 2] =
          sums[i / 4].get_entry(i % 4);
  }

  DGM_DEVICE static void run(const SequenceJob& job) {
    const WeightTile tile = find_tile(job);
    const NetworkView network{job, job.steps[tile.step], tile.copy};
    const int inputs = network.get_width(tile.layer);
    const int outputs = network.get_width(tile.layer + 1);
    const int last_output = (tile.first_output + kSize < outputs ? tile.first_output + kSize : outputs) - 1;
    const bool is_masked = tile.first_input + kSize <= inputs &&
                           tile.first_input >= network.find_inputs(tile.layer, last_output).end;
    float* const partial = get_shared_memory();
    sum_rows(network, tile, is_masked ? 0 : job.tape_rows,
             partial + get_thread_index() / kWarpSize * kSize * kSize);
    synchronize_block();
    float* const weights = job.gradients + tile.first_gradient;
    float* const biases = weights + int64_t{network.step.copies} * outputs * inputs;
    for (int i = get_thread_index(); i < kSize * kSize; i += get_thread_count()) {
      const int output = tile.first_output + i / kSize;
      const int input = tile.first_input + i % kSize;
      if (output >= outputs || input > inputs) continue;
      float sum = 0;
      for (int warp = 0; warp < get_thread_count() / kWarpSize; ++warp)
        sum += partial[warp * kSize * kSize + i];
      const int64_t unit = int64_t{tile.copy} * outputs + output;
      if (input == inputs) {
        biases[unit] = sum;
      } else {
        weights[unit * inputs + input] = network.find_inputs(tile.layer, output).contains(input) ? sum : 0;
      }
    }
  }
};

/// Returns the sum of `value` over the block to each thread. It uses a float of shared memory for each.
DGM_DEVICE float sum_over_block(float value) {
  float* const sums = get_shared_memory();
  sums[get_thread_index()] = value;
  for (int count = get_thread_count() / 2; count > 0; count /= 2) {
    synchronize_block();
    if (get_thread_index() < count) sums[get_thread_index()] += sums[get_thread_index() + count];
  }
  synchronize_block();
  return sums[0];
}

/// Returns the index of this block's tensor.
DGM_DEVICE int find_tensor(const AdamJob& job) {
  int index = 0;
  while (index + 1 < job.tensor_count && job.tensors[index + 1].first_block <= get_block_index()) ++index;
  return index;
}

/// Calls `body(index)` for this thread's elements of `tensor`.
template <class Body>
DGM_DEVICE void for_each_element(const AdamJob::Tensor& tensor, const Body& body) {
  const int first = static_cast<int>(get_block_index() - tensor.first_block) * AdamJob::kChunkSize;
  for (int i = first + get_thread_index(); i < first + AdamJob::kChunkSize && i < tensor.size;
       i += get_thread_count())
    body(i);
}

struct GradientNormKernel {
  using Job = AdamJob;
  static constexpr int kMinBlocks = 2;

  DGM_DEVICE static void run(const AdamJob& job) {
    const AdamJob::Tensor& tensor = job.tensors[find_tensor(job)];
    float sum = 0;
    for_each_element(tensor, [&](int i) { sum += tensor.gradient[i] * tensor.gradient[i]; });
    sum = sum_over_block(sum);
    if (get_thread_index() > 0) return;
    job.partial_sums[get_block_index()] = sum;
    if (get_block_index() == 0) job.partial_sums[job.block_count] = *job.step_count;
  }
};

struct AdamKernel {
  using Job = AdamJob;
  static constexpr int kMinBlocks = 2;

  DGM_DEVICE static void run(const AdamJob& job) {
    float sum = 0;
    for (int i = get_thread_index(); i < job.block_count; i += get_thread_count()) sum += job.partial_sums[i];
    const float norm = std::sqrt(sum_over_block(sum));
    const bool is_skipped = !std::isfinite(norm + *job.loss);
    const float step = job.partial_sums[job.block_count] + 1;
    if (get_block_index() == 0 && get_thread_index() == 0) {
      job.statistics[0] += 1;
      job.statistics[is_skipped ? 1 : 2] += is_skipped ? 1 : *job.loss;
      if (!is_skipped) *job.step_count = step;
    }
    if (is_skipped) return;
    const int index = find_tensor(job);
    const AdamJob::Tensor& tensor = job.tensors[index];
    const AdamCoefficients coefficients(
        step, *job.learning_rate, index < job.decayed_count ? job.weight_decay : 0, norm / job.clip_norm);
    for_each_element(tensor, [&](int i) {
      const AdamLanes next = update_adam_lanes(
          coefficients, {tensor.parameter[i], tensor.first_moment[i], tensor.second_moment[i]},
          tensor.gradient[i]);
      store(next.parameter, tensor.parameter + i);
      store(next.first_moment, tensor.first_moment + i);
      store(next.second_moment, tensor.second_moment + i);
    });
  }
};

}  // namespace dgm::device::f32
