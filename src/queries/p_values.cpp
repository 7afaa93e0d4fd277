#include "queries/p_values.h"

#include <numbers>

#include "core/tensors.h"

namespace dgm::queries {

using torch::Tensor;

void fit_p_values(const Tensor& scores, const Tensor& weight, Calibration& calibration) {
  constexpr double kMinLogStep = 0.03;
  const Tensor usable = scores.isfinite().nonzero().squeeze(1);
  const int64_t count = usable.size(0);
  if (count < 2) return;
  const auto [sorted, order] = scores.take(usable).sort();
  const Tensor weights =
      normalize_weights(sorted, gather_rows(weight.defined() ? weight.cpu() : weight, usable)).take(order);
  // A new row is equally likely to take each of count + 1 ranks.
  const std::vector<double> log_p_values =
      to_vector(weights.cumsum(0).log() - std::log1p(1.0 / static_cast<double>(count)));
  const std::vector<double> values = to_vector(sorted);
  for (int64_t i = 0; i < count; ++i) {
    const bool is_last = i + 1 == count;
    if (!is_last && values[i + 1] - values[i] < 1e-5 * (1 + std::abs(values[i] - values[count / 2])))
      continue;  // a tie
    if (!is_last && !calibration.scores.empty() &&
        log_p_values[i] < calibration.log_p_values.back() + kMinLogStep)
      continue;
    calibration.scores.push_back(values[i]);
    calibration.log_p_values.push_back(log_p_values[i]);
  }
  // The median excess of an exponential tail is its scale times log 2.
  const int64_t tail_count = std::min(count - 1, std::max<int64_t>(10, count / 50));
  calibration.tail_scale =
      std::max((values[tail_count] - values[(tail_count - 1) / 2]) / std::numbers::ln2, 0.5);
}

Tensor compute_p_values(const Calibration& calibration, const Tensor& scores) {
  constexpr double kParetoShape =
      0.2;  // real tables have heavier tails than the exponential one of an exact model
  const std::vector<double>& knots = calibration.scores;
  const std::vector<double>& log_p_values = calibration.log_p_values;
  std::vector<double> values = to_vector(scores);
  for (double& value : values) {
    if (std::isnan(value)) continue;
    const auto next = static_cast<size_t>(std::ranges::upper_bound(knots, value) - knots.begin());
    value = std::exp(next == knots.size() ? 0
                     : next == 0 ? log_p_values[0] - std::log1p(kParetoShape * (knots[0] - value) /
                                                                calibration.tail_scale) /
                                                         kParetoShape
                                 : std::lerp(log_p_values[next - 1], log_p_values[next],
                                             (value - knots[next - 1]) / (knots[next] - knots[next - 1])));
  }
  return to_tensor(values);
}

}  // namespace dgm::queries
