// Detects repeated measurements of subjects.

#include <bit>
#include <unordered_set>

#include "core/tensors.h"
#include "dgm/columns/inference.h"

namespace dgm {
namespace {

/// Returns a hash of `cell` and `seed` that is exact in float64.
uint64_t hash_cell(double cell, uint64_t seed = 0) {
  return derive_seed(seed, std::bit_cast<int64_t>(cell + 0.0)) >> 11U;
}

}  // namespace

// Two columns identify subjects if their pairs are hardly more numerous than the values of either column, and
// far fewer than after a shuffle.
torch::Tensor infer_groups(const torch::Tensor& x) {
  constexpr size_t kMinSubjects = 33;  // more than the values of an ordinal column
  constexpr size_t kMinValues = 10;
  constexpr int64_t kSampleRows = 4096;
  constexpr size_t kMaxCandidates = 32;
  const torch::Tensor matrix = x.to(torch::kCPU, torch::kDouble);
  const auto cells = matrix.accessor<double, 2>();
  const auto count_distinct = [](const std::vector<int64_t>& rows, const auto& get_key) {
    std::unordered_set<uint64_t> keys;
    for (size_t i = 0; i < rows.size(); ++i) keys.insert(get_key(i));
    return keys.size();
  };
  // A sample by the hash of a column keeps all rows of each sampled value. Common values identify no subject.
  std::map<int64_t, std::vector<int64_t>> candidates;
  for (int64_t column = 0; column < x.size(1) && candidates.size() < kMaxCandidates; ++column) {
    std::vector<int64_t> rows;
    std::unordered_map<double, size_t> counts;
    for (int64_t row = 0; row < x.size(0); ++row) {
      const double cell = cells[row][column];
      if (std::isnan(cell) || hash_cell(cell) % (x.size(0) / (4 * kSampleRows) + 1) != 0) continue;
      rows.push_back(row);
      ++counts[cell];
    }
    std::erase_if(rows, [&, max_count = rows.size() / 5](int64_t row) {
      return counts[cells[row][column]] > max_count;
    });
    if (counts.size() >= kMinValues && 3 * counts.size() <= 2 * rows.size())
      candidates[column] = std::move(rows);
  }
  for (const auto& [first, rows] : candidates) {
    const size_t value_count =
        count_distinct(rows, [&](size_t i) { return hash_cell(cells[rows[i]][first]); });
    for (const int64_t second : candidates | std::views::keys) {
      if (second == first || value_count < kMinSubjects) continue;
      const auto hash_pair = [&](int64_t row, int64_t other_row) {
        return hash_cell(cells[row][first], hash_cell(cells[other_row][second]));
      };
      const size_t pair_count = count_distinct(rows, [&](size_t i) { return hash_pair(rows[i], rows[i]); });
      if (2 * pair_count > 3 * value_count) continue;
      if (2 * count_distinct(rows,
                             [&](size_t i) {
                               return hash_pair(rows[i],
                                                rows[hash_cell(static_cast<double>(i)) % rows.size()]);
                             }) <
          3 * pair_count)
        continue;
      std::vector<double> keys(x.size(0));
      for (int64_t row = 0; row < x.size(0); ++row) keys[row] = static_cast<double>(hash_pair(row, row));
      return to_tensor(keys);
    }
  }
  return {};
}

double count_rows_per_group(const torch::Tensor& groups) {
  if (!groups.defined() || groups.numel() == 0) return 1;
  return static_cast<double>(groups.numel()) /
         static_cast<double>(std::get<0>(at::_unique(groups.cpu())).numel());
}

}  // namespace dgm
