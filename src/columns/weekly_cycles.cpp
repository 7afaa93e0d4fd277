#include "columns/weekly_cycles.h"

#include <numeric>

#include "core/tensors.h"

namespace dgm {
namespace {

constexpr int64_t kDaysPerWeek = 7;

double get_week_length(const Column& column) {
  return kDaysPerWeek * (column.clock == Clock::kDate ? 1 : kSecondsPerDay);
}

/// Returns whether a G-test rejects equal probabilities for `counts`, at a level of about 1e-6.
bool is_non_uniform(const torch::Tensor& counts) {
  const auto degrees = static_cast<double>(counts.numel() - 1);
  return 2 * counts.xlogy(counts / counts.mean()).sum().item<double>() >
         degrees + 7 * std::sqrt(degrees) + 15;
}

}  // namespace

WeeklyCycles::WeeklyCycles(const std::vector<Column>& columns) {
  std::vector<Column> cdfs;
  std::vector<int64_t> indices;
  std::vector<double> parameters;
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    if (column.weekly_cycle.empty()) continue;
    const torch::Tensor sums = at::constant_pad_nd(to_tensor(column.weekly_cycle).cumsum(0), {1, 0});
    cdfs.push_back({.name = column.name, .values = to_vector(sums / sums[-1])});
    indices.push_back(index);
    // A bin starts half a step early, so that it holds the dequantized values too.
    parameters.insert(parameters.end(), {-column.grid.step / 2, get_week_length(column),
                                         static_cast<double>(column.weekly_cycle.size())});
  }
  cdf_ = register_module("cdf", std::make_shared<ValueTable>(cdfs));
  columns_ = register_derived("columns", torch::tensor(indices));
  const torch::Tensor table = to_tensor(parameters).view({-1, 3});
  origin_ = register_derived("origin", table.select(1, 0).clone());
  period_ = register_derived("period", table.select(1, 1).clone());
  bin_count_ = register_derived("bin_count", table.select(1, 2).clone());
}

std::vector<double> infer_weekly_cycle(const Column& column, std::span<const double> values) {
  constexpr double kPseudocount = 0.02;
  const int64_t hour_count = column.clock == Clock::kDate ? 1 : 24;
  const double week = get_week_length(column);
  const double bin_width = week / static_cast<double>(kDaysPerWeek * hour_count);
  const auto [first, last] = std::ranges::minmax(values);
  const double week_count = (last - first) / week;
  const bool has_days =
      column.clock == Clock::kDate || column.clock == Clock::kDateTime || column.clock == Clock::kUtc;
  if (!has_days || column.grid.step > bin_width || week_count * kDaysPerWeek < 3) return {};

  const torch::Tensor bins =
      ((to_tensor(values) + column.grid.step / 2) / bin_width).floor().to(torch::kLong);
  const torch::Tensor counts = bins.remainder(kDaysPerWeek * hour_count)
                                   .bincount({}, kDaysPerWeek * hour_count)
                                   .to(torch::kDouble)
                                   .view({kDaysPerWeek, hour_count});
  const bool varies_by_day = week_count >= 3 && is_non_uniform(counts.sum(1));
  const bool varies_by_hour = is_non_uniform(counts.sum(0));
  if (!varies_by_day && !varies_by_hour) return {};
  const auto normalize = [&](const torch::Tensor& marginal, bool varies) {
    const torch::Tensor frequencies = varies ? marginal + kPseudocount : at::ones_like(marginal);
    return frequencies / frequencies.sum();
  };
  const torch::Tensor product =
      normalize(counts.sum(1, true), varies_by_day) * normalize(counts.sum(0, true), varies_by_hour);
  // The joint counts are smoothed toward the product of their marginals, by 10 rows for each bin.
  return to_vector(varies_by_day && varies_by_hour ? counts + 10 * counts.numel() * product : product);
}

}  // namespace dgm
