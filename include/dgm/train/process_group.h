#pragma once

#include <functional>

#include "dgm/train/dataset.h"

namespace dgm {

/// The processes that train one model together, by default only this one. Each calls `train` with the same
/// model, rows and options, and computes its shard of every batch.
struct ProcessGroup {
  int64_t rank = 0;
  int64_t size = 1;
  /// Sums a contiguous float32 or float64 CPU tensor in place over all ranks, as MPI_Allreduce does.
  std::function<void(const torch::Tensor&)> add_up = {};

  /// Returns the sum of `local` over all ranks.
  torch::Tensor sum(const torch::Tensor& local) const;
  double sum(double local) const;

  /// Returns rank 0's value of `local` on every rank.
  torch::Tensor broadcast(const torch::Tensor& local) const;

  /// Return the bounds of this rank's shard of `row_count` rows.
  int64_t get_shard_begin(int64_t row_count) const { return row_count * rank / size; }
  int64_t get_shard_end(int64_t row_count) const { return row_count * (rank + 1) / size; }
  /// Returns this rank's shard of `data`.
  Dataset get_shard(const Dataset& data) const {
    return data.slice(get_shard_begin(data.rows()), get_shard_end(data.rows()));
  }
};

}  // namespace dgm
