#pragma once

#include "dgm/montecarlo/estimate.h"

namespace dgm::montecarlo {

/// Samples standard normal noise for a model, in mutually independent groups of consecutive rows.
class NoiseSampler {
 public:
  NoiseSampler(const Model& model, const Options& options);

  /// Returns `count` scrambled Sobol points of noise for `model`; `count` must be a power of two. Falls back
  /// to independent draws if the noise dimension exceeds the Sobol engine's limit.
  static torch::Tensor sample_sobol_points(const Model& model, int64_t count, const at::Generator& generator);

  int64_t group_size() const { return group_size_; }

  /// Returns the minimum row count for computing a standard error.
  int64_t get_min_rows() const;

  /// Returns noise for `rows` rows, capped to bound memory and rounded up to complete groups.
  torch::Tensor sample_rows(int64_t rows) const;

 private:
  torch::Tensor sample_sobol_block() const;

  int64_t features_;
  torch::TensorOptions tensor_options_;
  Draws draws_;
  Generator generator_;
  int64_t max_rows_;
  int64_t group_size_ = 1;
};

}  // namespace dgm::montecarlo
