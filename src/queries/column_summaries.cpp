#include "queries/column_summaries.h"

#include "columns/soft_bounds.h"
#include "core/tensors.h"

namespace dgm::queries {

std::vector<ColumnSummary> summarize_columns(const std::vector<Column>& columns, const torch::Tensor& x,
                                             const torch::Tensor& context) {
  constexpr int64_t kSampleRows = 16384;
  const torch::Tensor sample =
      concat_columns(subsample_rows(x, kSampleRows), subsample_rows(context, kSampleRows))
          .to(torch::kCPU, torch::kDouble);
  std::vector<ColumnSummary> summaries(columns.size());
  for (const auto& [i, column] : std::views::enumerate(columns)) {
    if (column.type != ColumnType::kReal) continue;
    std::vector<double> values = to_vector(sample.select(1, i));
    std::erase_if(values, [&](double value) {
      return !std::isfinite(value) || std::ranges::binary_search(column.values, value);
    });
    if (values.size() < 2) continue;
    // The extremes may be errors, and would disclose a row.
    const auto ignored_count = std::min<int64_t>(std::ssize(values) / 50, 4);
    std::ranges::nth_element(values, values.begin() + ignored_count);
    std::ranges::nth_element(values.begin() + ignored_count, values.end() - ignored_count - 1, values.end());
    const torch::Tensor bulk =
        to_tensor(std::span(values).subspan(ignored_count, values.size() - 2 * ignored_count));
    const auto low = bulk.min().item<double>();
    const auto high = bulk.max().item<double>();
    const auto stddev = bulk.std().item<double>();
    if (high > low && std::isnormal(stddev))
      summaries[i] = {bulk.mean().item<double>(), stddev, round_down(low, (high - low) / 4),
                      0 - round_down(-high, (high - low) / 4)};
  }
  return summaries;
}

}  // namespace dgm::queries
