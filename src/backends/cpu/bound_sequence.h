#pragma once

// Binds a LayerSequence to the pointers, tiles and scratch memory of the SIMD kernels.

#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <c10/util/overloaded.h>

#include <algorithm>
#include <atomic>

#include "backends/cpu/simd/simd.h"
#include "backends/cpu/workspace.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm::tiled {

using torch::Tensor;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t pad_to_lanes(int64_t count) { return ceil_div(count, simd::kMaxLanes) * simd::kMaxLanes; }

inline int64_t get_available_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

// Bypasses the dispatcher, whose overhead equals the arithmetic of a single row.
inline Tensor make_empty(torch::IntArrayRef shape, const Tensor& like) {
  return at::detail::empty_cpu(shape, like.scalar_type());
}

/// Returns body(zero), where `zero` has the element type of `x`.
auto dispatch_dtype(const Tensor& x, const auto& body) {
  return x.scalar_type() == torch::kDouble ? body(0.0) : body(0.0F);
}

template <class T>
simd::Strided<T> to_strided(const Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() == 0) return {};
  return {static_cast<T*>(tensor.data_ptr()), tensor.stride(0), tensor.dim() > 1 ? tensor.stride(1) : 0};
}

/// Partitions rows into tiles and tiles among workers. The partition is static, so sums are deterministic.
struct Tiling {
  Tiling(int64_t row_count, int64_t rows_per_tile)
      : rows(row_count),
        tile_rows(rows_per_tile),
        tiles(ceil_div(rows, tile_rows)),
        workers(std::clamp<int64_t>(tiles, 1, get_available_threads())) {}

  template <class Body>
  void for_each_worker(const Body& body) const {
    at::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
      for (int64_t worker = begin; worker < end; ++worker) body(worker);
    });
  }

  template <class Body>
  void for_each_tile(int64_t worker, const Body& body) const {
    for (int64_t tile = worker * tiles / workers; tile < (worker + 1) * tiles / workers; ++tile)
      body(get_rows(tile));
  }

  /// Calls body(worker, rows) on every tile, for work that has no sum over tiles. A worker takes the next
  /// tile when it is free, so a slower core does not delay the others.
  template <class Body>
  void distribute_tiles(const Body& body) const {
    std::atomic<int64_t> next_tile = workers;
    for_each_worker([&](int64_t worker) {
      for (int64_t tile = worker; tile < tiles; tile = next_tile++) body(worker, get_rows(tile));
    });
  }

  simd::RowRange get_rows(int64_t tile) const {
    return {tile * tile_rows, static_cast<int>(std::min(tile_rows, rows - tile * tile_rows))};
  }

  int64_t rows, tile_rows, tiles, workers;
};

/// Raw pointers into the ops and tensors of `sequence`, which must outlive this object.
template <class T>
class BoundSequence {
 public:
  BoundSequence(const LayerSequence& sequence, int64_t features, int64_t context) {
    const auto get_indices = [&](int constant) {
      return sequence.constants[constant].const_data_ptr<int64_t>();
    };
    const auto bind = c10::overloaded(
        [&](const ops::ApplyLayer& op) {
          return simd::Step{op.spec.get(), nullptr, nullptr, op.direction, op.first_parameter};
        },
        [&](const ops::ScoreFactors& op) {
          return simd::Step{nullptr, op.spec.get(), get_indices(op.indices), Direction::kForward,
                            op.first_parameter};
        },
        [&](const ops::Permute& op) {
          return simd::Step{nullptr, nullptr, get_indices(op.order), op.direction, 0};
        });
    steps_.reserve(sequence.ops.size());
    for (const LayerOp& op : sequence.ops) steps_.push_back(std::visit(bind, op));
    parameters_.reserve(sequence.parameters.size());
    for (const Tensor& p : sequence.parameters)
      parameters_.push_back(static_cast<const T*>(p.const_data_ptr()));
    job = {steps_, parameters_.data(), static_cast<int>(features), static_cast<int>(context)};
    units = simd::compute_workspace_size(job);
  }

  simd::Job<T> job;
  simd::WorkspaceSize units;

 private:
  std::vector<simd::Step> steps_;
  std::vector<const T*> parameters_;
};

/// A bound sequence with a tiling of the rows of `x`, and scratch memory for each worker.
template <class T>
class TiledSequence : public BoundSequence<T> {
 public:
  TiledSequence(const LayerSequence& sequence, const Tensor& x, const Tensor& context, int tile_rows)
      : BoundSequence<T>(sequence, x.size(1), context.defined() ? context.size(1) : 0),
        tiling(x.size(0), tile_rows),
        scratch_(allocate_pooled(tiling.workers * get_scratch_size(), x)) {}

  int64_t get_tape_size() const { return this->units.tape * pad_to_lanes(tiling.tile_rows); }

  /// Returns the part of `tapes` for the tile `rows`, or null if `tapes` is null.
  T* get_tape(T* tapes, simd::RowRange rows) const {
    return tapes != nullptr ? tapes + rows.first / tiling.tile_rows * get_tape_size() : nullptr;
  }

  T* get_scratch(int64_t worker) const {
    return static_cast<T*>(scratch_.data_ptr()) + worker * get_scratch_size();
  }

  Tiling tiling;

 private:
  int64_t get_scratch_size() const { return this->units.scratch * pad_to_lanes(tiling.tile_rows); }

  Tensor scratch_;
};

}  // namespace dgm::tiled
