// A masked network on the tile of a block, forward and backward. All threads of the block call each method.
#pragma once

#include "backends/cuda/kernels/intrinsics.h"
#include "backends/cuda/kernels/scalars.h"

namespace dgm::device::f32 {

/// The integers from `begin` to `end`, exclusive.
struct Range {
  int begin, end;

  DGM_DEVICE bool contains(int index) const { return index >= begin && index < end; }
};

/// The NetworkLayout of a step, and the weights of one of its copies.
struct NetworkView {
  const SequenceJob& job;
  const Step& step;
  int copy;

  /// Level `layers` + 1 gives the features of a flow layer.
  DGM_DEVICE int get_start(int level, int stage) const {
    return job.starts[step.first_start + level * (step.stages + 1) + stage];
  }
  DGM_DEVICE Range get_units(int level, Range stages) const {
    return {get_start(level, stages.begin), get_start(level, stages.end)};
  }
  DGM_DEVICE int get_width(int level) const { return get_start(level, step.stages); }

  /// Returns the number of units in the levels before `level`.
  DGM_DEVICE int get_offset(int level) const {
    int offset = 0;
    for (int previous = 0; previous < level; ++previous) offset += get_width(previous);
    return offset;
  }

  DGM_DEVICE int find_stage(int level, int unit) const {
    int low = 0;
    for (int high = step.stages; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (get_start(level, middle) <= unit) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// Returns the inputs of `layer` that its output `unit` depends on.
  DGM_DEVICE Range find_inputs(int layer, int unit) const {
    return {0, get_start(layer, find_stage(layer + 1, unit) + 1)};
  }
  /// Returns the outputs of `layer` that depend on its input `unit`.
  DGM_DEVICE Range find_outputs(int layer, int unit) const {
    return {get_start(layer + 1, find_stage(layer, unit)), get_width(layer + 1)};
  }

  DGM_DEVICE const float* get_weights(int layer) const {
    return job.parameters[step.first_parameter + 2 * layer] +
           int64_t{copy} * get_width(layer + 1) * get_width(layer);
  }
  DGM_DEVICE const float* get_biases(int layer) const {
    return job.parameters[step.first_parameter + 2 * layer + 1] + copy * get_width(layer + 1);
  }

  /// These return the parts of this copy's tape, from row `first_row`.
  DGM_DEVICE Tile get_taped_units(int64_t first_row) const {
    return Tile{job.tape, job.tape_rows}.slice(step.first_tape_unit + int64_t{copy} * step.tape_units,
                                               first_row);
  }
  DGM_DEVICE Tile get_taped_deltas(int64_t first_row) const {
    return get_taped_units(first_row).slice(step.unit_count);
  }
  DGM_DEVICE Tile get_taped_points(int64_t first_row) const {
    return get_taped_deltas(first_row).slice(step.unit_count);
  }
  DGM_DEVICE Tile get_taped_derivatives(int64_t first_row) const {
    return get_taped_points(first_row).slice(step.point_count);
  }
};

/// Sets `results`[unit][row] to `finish(unit, row, sum)` for each of `units`, with the sum of weights[unit ×
/// `unit_stride` + k × `term_stride`] × `terms`[k][row] over k in `find_terms(unit)`. Those ranges must not
/// decrease. Each warp takes 16 units at a time, and skips the terms that none of them has.
template <class FindTerms, class Finish>
DGM_DEVICE void multiply_tile(const float* weights, int unit_stride, int term_stride, Range units, Tile terms,
                              Tile results, int tile_rows, const FindTerms& find_terms,
                              const Finish& finish) {
  const int group = get_thread_index() % kWarpSize / 4;
  const int column = get_thread_index() % 4;
  const auto stride = static_cast<int>(terms.rows);
  for (int first = units.begin + 16 * (get_thread_index() / kWarpSize); first < units.end;
       first += 16 * (get_thread_count() / kWarpSize)) {
    const int low = first + group;
    const int high = low + 8;
    const Range low_terms = low < units.end ? find_terms(low) : Range{0, 0};
    const Range high_terms = high < units.end ? find_terms(high) : Range{0, 0};
    const Range all_terms{find_terms(first).begin,
                          find_terms(first + 15 < units.end ? first + 15 : units.end - 1).end};
    const auto load_weight = [&](int unit, Range range, int k) {
      return range.contains(k) ? weights[unit * unit_stride + k * term_stride] : 0;
    };
    const auto load_term = [&](int k, int row) {
      return k < all_terms.end ? terms.data[k * stride + row] : 0;
    };
    std::array<Accumulator, kMaxTileRows / 8> sums;
    DGM_UNROLL(4)
    for (int first_term = all_terms.begin; first_term < all_terms.end; first_term += 8) {
      const int k = first_term + column;
      const Fragment a = {load_weight(low, low_terms, k), load_weight(high, high_terms, k),
                          load_weight(low, low_terms, k + 4), load_weight(high, high_terms, k + 4)};
      DGM_UNROLL(4)
      for (int n = 0; n < kMaxTileRows / 8; ++n) {
        if (8 * n < tile_rows)
          sums[n].add_product(a, load_term(k, 8 * n + group), load_term(k + 4, 8 * n + group));
      }
    }
    const auto visit_entry = [&](int i, const auto& get_value) {
      const int unit = i % 4 < 2 ? low : high;
      const int row = i / 4 * 8 + 2 * column + i % 2;
      if (row < tile_rows && unit < units.end) results.data[unit * stride + row] = get_value(unit, row);
    };
    // Only the first loop is unrolled, which keeps `sums` in registers without 16 copies of `finish`.
    DGM_UNROLL(16)
    for (int i = 0; i < kMaxTileRows / 2; ++i)
      visit_entry(i, [&](int, int) { return sums[i / 4].get_entry(i % 4); });
    DGM_UNROLL(1)
    for (int i = 0; i < tile_rows / 2; ++i)
      visit_entry(i, [&](int unit, int row) { return finish(unit, row, results.data[unit * stride + row]); });
  }
}

/// The block's tile, and this thread's share of its elementwise work: one row of every `slot_count`th unit.
struct TileView {
  const SequenceJob& job;
  int row = get_thread_index() % job.tile_rows;
  int slot = get_thread_index() / job.tile_rows;
  int slot_count = get_thread_count() / job.tile_rows;
  int64_t first_row = get_block_index() * job.tile_rows;
  Tile state = {get_shared_memory(), job.get_stride()};
  Tile features = state.slice(job.context);
  Tile units = features.slice(job.features);

  /// Calls `body(unit)` for this thread's units in `range`.
  template <class Body>
  DGM_DEVICE void for_each_unit(Range range, const Body& body) const {
    for (int unit = range.begin + (slot + slot_count - range.begin % slot_count) % slot_count;
         unit < range.end; unit += slot_count)
      body(unit);
  }
};

/// A network's units in shared memory: their values in the forward pass, and their gradients in the backward
/// pass.
struct TileNetwork {
  const TileView& tile;
  NetworkView network;

  DGM_DEVICE const int64_t* get_indices() const {
    return network.step.indices + network.copy * network.step.index_stride;
  }
  DGM_DEVICE int get_state_unit(int input) const {
    return network.step.kind == Step::Kind::kLayer ? network.step.first_input + input
                                                   : static_cast<int>(get_indices()[input]);
  }
  /// Returns the unit of the state that is added to `output`, or -1.
  DGM_DEVICE int get_offset_unit(int output) const {
    return static_cast<int>(get_indices()[network.get_width(0) + 1 + output]);
  }

  /// Computes the units of `stages`, given those of earlier stages, and returns their outputs. Only these
  /// outputs are kept, which saves shared memory in an inverse.
  template <bool kRecords>
  DGM_DEVICE Tile run_forward(Range stages) const {
    const Step& step = network.step;
    const Tile taped = network.get_taped_units(tile.first_row);
    const Tile derivatives = network.get_taped_derivatives(tile.first_row);
    tile.for_each_unit(network.get_units(0, stages), [&](int input) {
      tile.units[input][tile.row] = tile.state[get_state_unit(input)][tile.row];
      if constexpr (kRecords) taped[input][tile.row] = tile.units[input][tile.row];
    });
    synchronize_block();
    int offset = 0;
    for (int layer = 0; layer < step.layers; ++layer) {
      const Tile inputs = tile.units.slice(offset);
      offset += network.get_width(layer);
      const Range units = network.get_units(layer + 1, stages);
      const bool is_hidden = layer + 1 < step.layers;
      const float* const biases = network.get_biases(layer);
      const auto finish_unit = [&](int unit, int row, float sum) {
        Lanes value = sum + biases[unit];
        if (is_hidden) {
          const Dual<1> activation = activate(step.activation, Dual<1>(value, 0));
          if constexpr (kRecords) store(activation.d[0], derivatives[offset + unit] + row);
          value = activation.value;
        }
        if constexpr (kRecords) store(value, taped[offset + unit] + row);
        return value.v;
      };
      multiply_tile(
          network.get_weights(layer), network.get_width(layer), 1, units, inputs,
          tile.units.slice(offset - (is_hidden ? 0 : units.begin)), tile.job.tile_rows,
          [&](int unit) { return network.find_inputs(layer, unit); }, finish_unit);
      synchronize_block();
    }
    const Tile outputs = tile.units.slice(offset);
    if (!step.has_offsets) return outputs;
    tile.for_each_unit({0, network.get_width(step.layers)}, [&](int output) {
      if (get_offset_unit(output) < 0) return;
      outputs[output][tile.row] += tile.state[get_offset_unit(output)][tile.row];
      if constexpr (kRecords) taped[offset + output][tile.row] = outputs[output][tile.row];
    });
    synchronize_block();
    return outputs;
  }

  /// Backpropagates through the units of `stages`, given the gradients of their outputs and of all later
  /// stages. If `needs_inputs`, it adds to the gradient of the state.
  DGM_DEVICE void run_backward(Range stages, bool needs_inputs) const {
    const Step& step = network.step;
    const Tile deltas = network.get_taped_deltas(tile.first_row);
    const Tile derivatives = network.get_taped_derivatives(tile.first_row);
    const int output_offset = network.get_offset(step.layers);
    tile.for_each_unit(network.get_units(step.layers, stages), [&](int output) {
      deltas[output_offset + output][tile.row] = tile.units[output_offset + output][tile.row];
    });
    for (int layer = step.layers - 1; layer >= (needs_inputs ? 0 : 1); --layer) {
      const int offset = network.get_offset(layer);
      const auto finish_unit = [&](int unit, int row, float sum) {
        if (layer > 0) deltas[offset + unit][row] = sum *= derivatives[offset + unit][row];
        return sum;
      };
      multiply_tile(
          network.get_weights(layer), 1, network.get_width(layer), network.get_units(layer, stages),
          tile.units.slice(offset + network.get_width(layer)), tile.units.slice(offset), tile.job.tile_rows,
          [&](int unit) { return network.find_outputs(layer, unit); }, finish_unit);
      synchronize_block();
    }
    // Several indices may name one unit of the state, so the thread that owns a unit adds them in order.
    const auto add_to_state = [&](int state_unit, int unit) {
      if (state_unit >= 0 && state_unit % tile.slot_count == tile.slot)
        tile.state[state_unit][tile.row] += tile.units[unit][tile.row];
    };
    const Range inputs = network.get_units(0, stages);
    for (int input = inputs.begin; needs_inputs && input < inputs.end; ++input)
      add_to_state(get_state_unit(input), input);
    for (int output = 0; needs_inputs && step.has_offsets && output < network.get_width(step.layers);
         ++output)
      add_to_state(get_offset_unit(output), output_offset + output);
    synchronize_block();
  }
};

}  // namespace dgm::device::f32
