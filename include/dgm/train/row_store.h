#pragma once

#include <filesystem>
#include <vector>

#include "dgm/core/random.h"
#include "dgm/train/process_group.h"

namespace dgm {

/// Out-of-core training rows. A uniform sample stays in memory, and the other rows spill in shuffled runs to
/// an unlinked temporary file.
class RowStore {
 public:
  /// Spills to `directory`. The sample and each window have up to `capacity` rows. Every rank of `group` must
  /// add all rows, and spills only its shard.
  RowStore(std::filesystem::path directory, int64_t capacity, uint64_t seed = 0, ProcessGroup group = {});
  ~RowStore();
  RowStore(const RowStore&) = delete;
  RowStore& operator=(const RowStore&) = delete;

  /// Appends `rows`, which must have the same tensors and widths in every call, and no `log_det`.
  void add(const Dataset& rows);

  /// Returns the in-memory sample in insertion order, on the CPU. Call it after the last `add` and before the
  /// methods below.
  const Dataset& get_sample();

  /// The count, total weight and hash of the spilled rows, over all ranks.
  int64_t spilled_rows() const { return spilled_rows_; }
  double spilled_weight() const { return spilled_weight_; }
  uint64_t spilled_hash() const { return spilled_hash_; }

  /// Returns the number of windows that partition this rank's spilled rows.
  int64_t window_count() const;
  /// Reads window `index` of the partition that `seed` selects. A window takes a slice of every run, so it is
  /// an unbiased sample even of sorted input.
  Dataset read_window(int64_t index, uint64_t seed) const;

 private:
  struct Run {
    int64_t offset, rows;
    torch::Dtype dtype;
  };

  void resample();
  void spill_rows(const Dataset& rows);
  void read_rows(const Run& run, int64_t first, const torch::Tensor& cells) const;
  [[noreturn]] void throw_io_error(int error) const;

  std::filesystem::path directory_;
  int64_t capacity_;
  at::Generator generator_;
  ProcessGroup group_;

  std::vector<Dataset> buffers_;  // the sample, followed by the rows added since `resample`
  int64_t pending_rows_ = 0;
  torch::Tensor keys_;  // random; the sample is the rows with the smallest keys

  int descriptor_ = -1;
  int64_t file_size_ = 0;
  std::vector<Run> runs_;
  int64_t spilled_rows_ = 0;
  double spilled_weight_ = 0;
  uint64_t spilled_hash_ = 0;
};

}  // namespace dgm
