#include "montecarlo/tail.h"

#include <algorithm>
#include <cmath>

namespace dgm::montecarlo {
namespace {

constexpr int64_t kMaxTailSize = 3000;

}  // namespace

void ParetoTail::add(const torch::Tensor& log_weights) {
  count_ += log_weights.size(0);
  const bool is_full = largest_.size(0) > kMaxTailSize;
  const torch::Tensor candidates =
      at::cat({largest_, is_full ? log_weights.masked_select(log_weights > largest_[-1]) : log_weights});
  largest_ = std::get<0>(candidates.topk(std::min(candidates.size(0), kMaxTailSize + 1)));
}

// Zhang and Stephens 2009: the posterior mean of θ = -k / σ over a grid, under its profile likelihood.
std::optional<double> ParetoTail::estimate_pareto_k() const {
  const int64_t n = std::min({count_ / 5, static_cast<int64_t>(3 * std::sqrt(count_)), kMaxTailSize});
  if (n < 10) return std::nullopt;
  const torch::Tensor weights = (largest_.narrow(0, 0, n + 1) - largest_[0]).exp();
  const torch::Tensor excess = weights.narrow(0, 0, n) - weights[n];
  // Relative differences below 1e-5 are treated as rounding error.
  const auto quartile = excess[3 * n / 4].item<double>();
  if (!(quartile > 0) || excess[0].item<double>() < 1e-5) return std::nullopt;

  const int64_t grid_size = 30 + static_cast<int64_t>(std::sqrt(n));
  const torch::Tensor grid = torch::arange(grid_size, torch::kDouble) + 0.5;
  const torch::Tensor theta = 1 / excess[0] + (1 - (grid_size / grid).sqrt()) / (3 * quartile);
  const auto compute_shape = [&](const torch::Tensor& thetas) {
    return (-thetas.unsqueeze(-1) * excess).log1p().mean(-1);
  };
  const torch::Tensor k = compute_shape(theta);
  const torch::Tensor posterior = (n * ((-theta / k).log() - k - 1)).softmax(0);
  const auto fitted_k = compute_shape(posterior.dot(theta)).item<double>();
  return std::lerp(fitted_k, 0.5, 10 / static_cast<double>(n + 10));  // a weak prior regularises short tails
}

}  // namespace dgm::montecarlo
