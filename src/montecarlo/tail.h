#pragma once

#include <torch/types.h>

#include <optional>

namespace dgm::montecarlo {

/// Stores the largest weights of a stream, and fits a generalised Pareto distribution to them.
class ParetoTail {
 public:
  void add(const torch::Tensor& log_weights);

  /// Returns the shape k, or nullopt if there are too few weights or too many ties among the largest.
  std::optional<double> estimate_pareto_k() const;

 private:
  torch::Tensor largest_ = torch::empty({0}, torch::kDouble);  // in descending order
  int64_t count_ = 0;
};

}  // namespace dgm::montecarlo
