#include "api/quality/boosted_trees.h"

#include <algorithm>
#include <cmath>

namespace dgm::quality {
namespace {

constexpr int kTreeCount = 100;
constexpr int kTreeDepth = 6;
constexpr double kLearningRate = 0.3;
constexpr double kLeafRidge = 1;
constexpr double kMinLeafCurvature = 1;

}  // namespace

BoostedTrees::BoostedTrees(const torch::Tensor& x, std::vector<bool> is_nominal)
    : bins_(torch::empty({x.size(1), x.size(0)}, torch::kUInt8)), is_nominal_(std::move(is_nominal)) {
  const int64_t max_bins = std::clamp<int64_t>(x.size(0) / 32, 16, 256);
  for (int64_t column = 0; column < x.size(1); ++column) {
    const torch::Tensor values = x.select(1, column).nan_to_num(std::numeric_limits<double>::lowest());
    const torch::Tensor sorted = std::get<0>(values.sort());
    torch::Tensor edges = std::get<0>(at::unique_consecutive(sorted));
    if (edges.size(0) > (is_nominal_[column] ? 256 : max_bins))
      edges = std::get<0>(at::unique_consecutive(
          sorted.take((torch::arange(max_bins) * sorted.size(0)).floor_divide(max_bins))));
    bins_[column].copy_(at::searchsorted(edges, values, false, /*right=*/true) - 1);
    bin_counts_.push_back(static_cast<int>(edges.size(0)));
  }
}

std::vector<BoostedTrees::Split> BoostedTrees::find_splits(const std::vector<Derivatives>& derivatives,
                                                           const std::vector<uint8_t>& nodes,
                                                           const std::vector<int64_t>& rows,
                                                           int node_count) const {
  const auto compute_gain = [](double first, double second) { return first * first / (second + kLeafRidge); };
  std::vector<Split> splits(node_count);
  std::vector<Derivatives> histogram;
  for (const auto [column, bin_count] : std::views::enumerate(bin_counts_)) {
    histogram.assign(static_cast<size_t>(node_count) * bin_count, {});
    const uint8_t* const bins = get_bins(column);
    for (const int64_t row : rows) {
      Derivatives& sum = histogram[nodes[row] * bin_count + bins[row]];
      sum = {sum.first + derivatives[row].first, sum.second + derivatives[row].second};
    }
    for (int64_t node = 0; node < node_count; ++node) {
      const std::span sums = std::span(histogram).subspan(node * bin_count, bin_count);
      Derivatives total, left;
      for (const Derivatives& sum : sums) total = {total.first + sum.first, total.second + sum.second};
      for (int bin = 0; bin < bin_count && total.second >= 2 * kMinLeafCurvature; ++bin) {
        left = is_nominal_[column]
                   ? sums[bin]
                   : Derivatives{left.first + sums[bin].first, left.second + sums[bin].second};
        if (std::min(left.second, total.second - left.second) < kMinLeafCurvature) continue;
        const double gain = compute_gain(left.first, left.second) +
                            compute_gain(total.first - left.first, total.second - left.second) -
                            compute_gain(total.first, total.second);
        if (gain > splits[node].gain) splits[node] = {column, bin, gain};
      }
    }
  }
  return splits;
}

// Held-out rows descend each tree beside the training rows, so no tree needs to be stored.
std::vector<double> BoostedTrees::fit_and_predict(const std::vector<double>& labels,
                                                  const std::vector<double>& weights) const {
  const int64_t row_count = std::ssize(labels);
  const std::vector<int64_t> training_rows(
      std::from_range, std::views::iota(int64_t{0}, row_count) |
                           std::views::filter([&](int64_t row) { return weights[row] > 0; }));
  std::vector<double> log_odds(row_count);
  std::vector<Derivatives> derivatives(row_count);
  for (int tree = 0; tree < kTreeCount; ++tree) {
    for (const int64_t row : training_rows) {
      const double probability = 1 / (1 + std::exp(-log_odds[row]));
      derivatives[row] = {weights[row] * (probability - labels[row]),
                          weights[row] * probability * (1 - probability)};
    }
    std::vector<uint8_t> nodes(row_count);
    for (int depth = 0; depth < kTreeDepth; ++depth) {
      const std::vector<Split> splits = find_splits(derivatives, nodes, training_rows, 1 << depth);
      const uint8_t* const bins = get_bins(0);
      for (int64_t row = 0; row < row_count; ++row) {
        const auto& [column, bin, gain] = splits[nodes[row]];
        const int value = column < 0 ? bin : bins[column * row_count + row];
        const bool goes_right = value > bin || (value < bin && is_nominal_[column]);
        nodes[row] = static_cast<uint8_t>(2 * nodes[row] + (goes_right ? 1 : 0));
      }
    }
    std::array<Derivatives, 1 << kTreeDepth> leaves{};
    for (const int64_t row : training_rows) {
      Derivatives& sum = leaves[nodes[row]];
      sum = {sum.first + derivatives[row].first, sum.second + derivatives[row].second};
    }
    for (int64_t row = 0; row < row_count; ++row)
      log_odds[row] -= kLearningRate * leaves[nodes[row]].first / (leaves[nodes[row]].second + kLeafRidge);
  }
  return log_odds;
}

}  // namespace dgm::quality
