#include "distributions/ties.h"

#include "core/tensors.h"

namespace dgm {

torch::Tensor compute_tie_rates(const torch::Tensor& x, double tolerance) {
  constexpr int64_t kMaxColumns = 256;
  constexpr int64_t kSampleRows = 2048;
  constexpr double kMinRate = 0.01;
  constexpr double kMinCount = 10;
  constexpr double kMinRatioToChance = 4;
  const int64_t column_count = x.size(1);
  torch::Tensor rates = torch::zeros({column_count, column_count}, torch::kDouble);
  if (column_count > kMaxColumns) return rates;
  const torch::Tensor columns = subsample_rows(x.detach(), kSampleRows).cpu().t().contiguous();
  const auto row_count = static_cast<double>(columns.size(1));
  const torch::Tensor shuffled = columns.roll(columns.size(1) / 2, 1);
  for (int64_t i = 1; i < column_count; ++i) {
    const auto count_ties = [&](const torch::Tensor& others) {
      return ((others.slice(0, 0, i) - columns[i]).abs() <= tolerance).sum(1).to(torch::kDouble);
    };
    const torch::Tensor counts = count_ties(columns);
    const torch::Tensor min_counts =
        kMinRatioToChance * count_ties(shuffled) + std::max(kMinCount, kMinRate * row_count);
    rates[i].slice(0, 0, i).copy_(counts * (counts >= min_counts) / row_count);
  }
  return rates + rates.t();
}

}  // namespace dgm
