#pragma once

#include "backends/cuda/kernels/block_jobs.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {

/// The resources of a GPU. Without shared memory, no fused kernel runs.
struct DeviceLimits {
  int shared_floats = 0;  ///< The most that one block may have.
  int multiprocessor_count = 1;
};

/// Describes a LayerSequence to the fused kernels, and chooses the shape of their launches.
class SequencePlan {
 public:
  /// `has_tape` says whether the passes record or read a tape. A `tile_rows` of 0 is chosen here.
  SequencePlan(const LayerSequence& sequence, const torch::Tensor& x, const torch::Tensor& context,
               const DeviceLimits& limits, bool has_tape, int tile_rows = 0);

  /// Returns false if the sequence exceeds the arrays of a job, or its units exceed the shared memory.
  bool is_supported() const { return is_supported_; }

  int64_t get_tape_size() const { return tape_units_ * job.tape_rows; }
  /// Returns the offset in SequenceJob::gradients of each parameter, and then the total size.
  const std::vector<int64_t>& get_gradient_offsets() const { return gradient_offsets_; }

  device::BlockLaunch make_sequence_launch() const;
  device::BlockLaunch make_gradient_launch() const;

  /// The caller sets its arrays and its passes.
  device::SequenceJob job{};

 private:
  void add_op(const LayerSequence& sequence, const ops::ApplyLayer& op);
  void add_op(const LayerSequence& sequence, const ops::ScoreFactors& op);
  void add_op(const LayerSequence& sequence, const ops::Permute& op);
  void add_run(const device::AnyFormula& formula, int features);
  /// Completes `step` with its network, and appends it.
  void add_step(device::Step step, const NetworkLayout& layout, const std::vector<int>& feature_starts);
  void choose_launch_shape(const DeviceLimits& limits);
  int count_threads() const;
  int count_shared_floats() const;

  bool has_tape_;
  bool is_supported_ = true;
  bool has_sequential_stages_ = false;
  std::vector<device::Step> steps_;
  std::vector<device::Run> runs_;
  std::vector<int> starts_;
  std::vector<int64_t> gradient_offsets_ = {0};
  int64_t tape_units_ = 0, gradient_tiles_ = 0;
  int shared_units_ = 0, max_width_ = 0;
};

}  // namespace dgm
