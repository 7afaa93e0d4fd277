// Takes a tile of rows through every step of a SequenceJob, forward and backward.
#pragma once

#include <utility>

#include "backends/cuda/kernels/tile_network.h"

namespace dgm::device::f32 {

/// A spline whose constant bin count lets the compiler keep the knots in registers.
struct FastSpline : maps::Spline {
  static constexpr int kMaxBins = kFastBins;
  static constexpr int bins = kFastBins;
};

struct FastSplineScore : scores::Spline {
  FastSpline map;
};

template <bool kHasOtherBins, class Formula>
DGM_DEVICE auto specialize_formula(const Formula& formula) {
  if constexpr (!kHasOtherBins && std::same_as<Formula, maps::Spline>) {
    return FastSpline{formula};
  } else if constexpr (!kHasOtherBins && std::same_as<Formula, scores::Spline>) {
    return FastSplineScore{formula, {formula.map}};
  } else {
    return formula;
  }
}

/// `kRecords` selects the kernel that has a tape, and may run backward. The other needs fewer registers.
template <bool kRecords, bool kHasOtherBins>
class SequenceKernel {
 public:
  using Job = SequenceJob;
  static constexpr int kMinBlocks = kRecords ? 1 : 2;

  DGM_DEVICE static void run(const SequenceJob& job) {
    const TileView tile{job};
    if (job.runs_forward) SequenceKernel(tile).run_forward();
    if constexpr (kRecords) {
      if (job.runs_backward) SequenceKernel(tile).run_backward();
    }
  }

 private:
  DGM_DEVICE explicit SequenceKernel(const TileView& tile) : job_(tile.job), tile_(tile) {}

  /// Calls `body(direction, formula)` with both as compile-time values. Densities have only a forward
  /// direction.
  template <size_t kIndex = 0, class Body>
  DGM_DEVICE static void dispatch_formula(const Run& run, Direction direction, const Body& body) {
    if constexpr (kIndex < std::variant_size_v<AnyFormula>) {
      if (run.formula.index() != kIndex) return dispatch_formula<kIndex + 1>(run, direction, body);
      const auto formula = specialize_formula<kHasOtherBins>(*std::get_if<kIndex>(&run.formula));
      if constexpr (kIndex < std::variant_size_v<Map> + std::variant_size_v<Stack>) {
        if (direction == Direction::kInverse)
          return body(std::integral_constant<Direction, Direction::kInverse>(), formula);
      }
      body(std::integral_constant<Direction, Direction::kForward>(), formula);
    }
  }

  /// The features of a run, from this thread's row. Each array starts at the first of them.
  struct RunArrays {
    Range features;  // as indices, by which the threads divide them
    int parameters;
    Tile x, raw, points, d_raw;
  };

  template <Direction kDirection, class Formula>
  DGM_DEVICE void map_features(const Formula& map, const RunArrays& run) {
    const int count = run.features.end - run.features.begin;
    if constexpr (IsVectorMap<Formula>) {
      for (int position = 0; tile_.slot == 0 && position < map.count; ++position) {
        for (int i = 0; kRecords && i < count; ++i) *run.points[position * count + i] = *run.x[i];
        const VectorMap<Formula> vector_map{
            map, run.x, run.raw.slice(get_parameter_offset<kDirection>(map, position, count)), count};
        log_det_ = log_det_ + vector_map.template apply<kDirection>();
      }
    } else {
      tile_.for_each_unit(run.features, [&](int feature) {
        const int i = feature - run.features.begin;
        const Tile raw = run.raw.slice(i * run.parameters);
        if constexpr (kRecords) *run.points[i] = *run.x[i];
        BasicMapped<Lanes> y{};
        if constexpr (HasLogits<Formula>) {
          y.value = y.log_det = score_lanes(map, raw, *run.x[i], raw.slice(run.parameters / 3 * 2));
        } else {
          y = map_lanes<kDirection>(map, raw, *run.x[i]);
        }
        store(y.value, run.x[i]);
        log_det_ = log_det_ + y.log_det;
      });
    }
  }

  /// Replaces the output gradients in `run.x` by the input gradients, and writes `run.d_raw`.
  template <Direction kDirection, class Formula>
  DGM_DEVICE void map_gradients(const Formula& map, const RunArrays& run) const {
    const int count = run.features.end - run.features.begin;
    if constexpr (IsVectorMap<Formula>) {
      for (int position = map.count - 1; tile_.slot == 0 && position >= 0; --position) {
        const int64_t first = get_parameter_offset<kDirection>(map, position, count);
        VectorMap<Formula>{map, run.points.slice(position * count), run.raw.slice(first), count}
            .template backward<kDirection>(log_det_, run.x, run.d_raw.slice(first));
      }
    } else {
      tile_.for_each_unit(run.features, [&](int feature) {
        const int i = feature - run.features.begin;
        const Tile raw = run.raw.slice(i * run.parameters);
        const Tile d_raw = run.d_raw.slice(i * run.parameters);
        if constexpr (HasLogits<Formula>) {
          store(score_lanes_backward(map, raw, *run.points[i], load(run.x[i]) + log_det_, d_raw), run.x[i]);
        } else {
          store(map_lanes_backward<kDirection>(map, raw, *run.points[i], {*run.x[i], log_det_}, d_raw),
                run.x[i]);
        }
      });
    }
  }

  /// Calls `body(direction, formula, arrays)` for each run in `stages`. `raw` and `d_raw` start at their
  /// first output.
  template <class Body>
  DGM_DEVICE void for_each_run(const TileNetwork& units, Range stages, Tile raw, Tile d_raw,
                               const Body& body) const {
    const NetworkView& network = units.network;
    const Step& step = network.step;
    const bool is_layer = step.kind == Step::Kind::kLayer;
    const int first_feature = is_layer ? network.get_start(step.layers + 1, 0)
                                       : static_cast<int>(units.get_indices()[network.get_width(0)]);
    Range features = is_layer ? network.get_units(step.layers + 1, stages) : Range{0, first_feature};
    int output = 0;
    for (int index = 0; index < step.run_count; ++index) {
      const Run& run = job_.runs[step.first_run + index];
      if (!is_layer) features = {features.end, features.end + run.features};
      const RunArrays arrays{
          features,
          run.parameters,
          tile_.features.slice(features.begin, tile_.row),
          raw.slice(output, tile_.row),
          network.get_taped_points(tile_.first_row).slice(features.begin - first_feature, tile_.row),
          d_raw.slice(output, tile_.row)};
      dispatch_formula(run, step.direction,
                       [&](auto direction, const auto& formula) { body(direction, formula, arrays); });
      output += run.features * run.parameters;
    }
    synchronize_block();
  }

  DGM_DEVICE void permute_features(const int64_t* order, Direction direction) const {
    const bool gathers = direction == Direction::kForward;
    tile_.for_each_unit({0, job_.features}, [&](int i) {
      tile_.units[gathers ? i : order[i]][tile_.row] = tile_.features[gathers ? order[i] : i][tile_.row];
    });
    synchronize_block();
    tile_.for_each_unit({0, job_.features},
                        [&](int i) { tile_.features[i][tile_.row] = tile_.units[i][tile_.row]; });
    synchronize_block();
  }

  DGM_DEVICE bool is_padding() const { return tile_.first_row + tile_.row >= job_.row_count; }

  /// Returns this thread's entry in `column`. A padding row repeats the last row, which keeps it inside every
  /// map's domain.
  DGM_DEVICE float& get_entry(const Matrix& matrix, int column) const {
    return matrix.data[(is_padding() ? job_.row_count - 1 : tile_.first_row + tile_.row) * matrix.row_stride +
                       column * matrix.column_stride];
  }

  DGM_DEVICE void read_state(const RowArrays& arrays, bool pads_with_zeros) const {
    tile_.for_each_unit({0, job_.context + job_.features}, [&](int unit) {
      const Matrix& matrix = unit < job_.context ? arrays.context : arrays.x;
      const bool is_zero = matrix.data == nullptr || (pads_with_zeros && is_padding());
      tile_.state[unit][tile_.row] =
          is_zero ? 0 : get_entry(matrix, unit < job_.context ? unit : unit - job_.context);
    });
    synchronize_block();
  }

  DGM_DEVICE void write_state(const RowArrays& arrays) const {
    tile_.for_each_unit({0, job_.context + job_.features}, [&](int unit) {
      const Matrix& matrix = unit < job_.context ? arrays.context : arrays.x;
      if (matrix.data != nullptr && !is_padding())
        get_entry(matrix, unit < job_.context ? unit : unit - job_.context) = tile_.state[unit][tile_.row];
    });
  }

  /// In an inverse the inputs of a stage are the results of the previous one, so the stages run one at a
  /// time.
  DGM_DEVICE static int count_parallel_stages(const Step& step) {
    return step.direction == Direction::kForward ? step.stages : 1;
  }

  DGM_DEVICE void run_forward() {
    read_state(job_.in, /*pads_with_zeros=*/false);
    for (int index = 0; index < job_.step_count; ++index) {
      const Step& step = job_.steps[index];
      if (step.kind == Step::Kind::kPermutation) permute_features(step.indices, step.direction);
      for (int copy = 0; copy < step.copies; ++copy) {
        const TileNetwork units{tile_, {job_, step, copy}};
        for (int stage = 0, count = count_parallel_stages(step); stage < step.stages; stage += count) {
          const Tile raw = units.run_forward<kRecords>({stage, stage + count});
          for_each_run(units, {stage, stage + count}, raw, raw,
                       [&](auto direction, const auto& formula, const RunArrays& arrays) {
                         map_features<decltype(direction)::value>(formula, arrays);
                       });
        }
      }
    }
    write_state(job_.out);
    store(log_det_, tile_.units[tile_.slot] + tile_.row);
    synchronize_block();
    if (tile_.slot > 0 || is_padding()) return;
    for (int slot = 1; slot < tile_.slot_count; ++slot) log_det_ = log_det_ + tile_.units[slot][tile_.row];
    store(log_det_, &get_entry(job_.out.log_det, 0));
  }

  DGM_DEVICE void run_backward() {
    read_state(job_.d_out, /*pads_with_zeros=*/true);
    if (job_.d_out.log_det.data != nullptr && !is_padding()) log_det_ = get_entry(job_.d_out.log_det, 0);
    for (int index = job_.step_count - 1; index >= 0; --index) {
      const Step& step = job_.steps[index];
      if (step.kind == Step::Kind::kPermutation)
        permute_features(step.indices, reverse_direction(step.direction));
      const int count = count_parallel_stages(step);
      // The networks of densities depend only on the context.
      const bool needs_inputs = job_.d_in.context.data != nullptr ||
                                (step.kind == Step::Kind::kLayer &&
                                 (index > 0 || job_.d_in.x.data != nullptr || count < step.stages));
      for (int copy = 0; copy < step.copies; ++copy) {
        const TileNetwork units{tile_, {job_, step, copy}};
        for (int stage = step.stages - count; stage >= 0; stage -= count) {
          const int output =
              units.network.get_offset(step.layers) + units.network.get_start(step.layers, stage);
          for_each_run(
              units, {stage, stage + count}, units.network.get_taped_units(tile_.first_row).slice(output),
              tile_.units.slice(output), [&](auto direction, const auto& formula, const RunArrays& arrays) {
                map_gradients<decltype(direction)::value>(formula, arrays);
              });
          units.run_backward({stage, stage + count}, needs_inputs);
        }
      }
    }
    write_state(job_.d_in);
  }

  const SequenceJob& job_;
  const TileView& tile_;
  Lanes log_det_ = 0;  // this thread's part of its row's log-determinant, or the gradient of that
};

}  // namespace dgm::device::f32
