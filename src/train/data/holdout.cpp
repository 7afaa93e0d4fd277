#include "train/data/holdout.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/tensors.h"
#include "dgm/columns/inference.h"

namespace dgm {
namespace {

/// Returns whether `data` is a dense contingency table of weighted categorical rows. Holding out a row would
/// remove its whole cell, and the cell frequencies are already the correct fit.
bool is_contingency_table(const Dataset& data, const Model& model) {
  constexpr int64_t kMaxCellsPerRow = 4;
  if (!data.weight.defined() ||
      std::ranges::count_if(model.variables().categories, std::identity()) < model.features())
    return false;
  int64_t cells = 1;
  for (const torch::Tensor& column : concat_columns(data.x, data.context).unbind(1)) {
    cells *= std::get<0>(at::_unique(drop_nans(column))).numel();
    if (cells > kMaxCellsPerRow * data.rows()) return false;
  }
  return true;
}

/// Returns the probability that two independent cells of `column` are equal, estimated from `values`.
double estimate_tie_probability(const Column& column, const torch::Tensor& values) {
  const torch::Tensor cells = drop_nans(subsample_rows(values));
  const auto compute_tie_rate = [&](const torch::Tensor& subset) {
    const torch::Tensor counts = std::get<2>(at::_unique2(subset, false, false, true)).to(torch::kDouble);
    return ((counts * (counts - 1)).sum() / (cells.size(0) * (cells.size(0) - 1) + 1)).item<double>();
  };
  if (column.type != ColumnType::kReal) return compute_tie_rate(cells);
  // Ties outside the point masses would count the duplicate rows, so use a normal's rate: step / (2 √π σ).
  const torch::Tensor is_point_mass = at::isin(cells, torch::tensor(column.values, cells.options()));
  const torch::Tensor continuous = cells.index({~is_point_mass}).to(torch::kDouble);
  const double iqr =
      continuous.size(0) > 0 ? (continuous.quantile(0.75) - continuous.quantile(0.25)).item<double>() : 0;
  return compute_tie_rate(cells.index({is_point_mass})) +
         (column.grid.step > 0 ? column.grid.step / (2.6 * iqr + column.grid.step) : 0);
}

/// Returns a seeded hash of each of `rows`, so that duplicate rows have equal keys.
torch::Tensor compute_row_keys(const torch::Tensor& rows, const at::Generator& generator) {
  const uint64_t seed = draw_seed(generator);
  const torch::Tensor host_rows = rows.detach().to(torch::kCPU, torch::kDouble);
  const auto cells = host_rows.accessor<double, 2>();
  torch::Tensor keys = torch::empty({rows.size(0)}, torch::kLong);
  for (int64_t row = 0; row < cells.size(0); ++row) {
    uint64_t key = seed;
    for (int64_t i = 0; i < cells.size(1); ++i) {
      key = (key ^ std::bit_cast<uint64_t>(cells[row][i] + 0.0)) * 0x9E3779B97F4A7C15U;
      key ^= key >> 29U;
    }
    keys.mutable_data_ptr<int64_t>()[row] = static_cast<int64_t>(c10::twang_mix64(key));
  }
  return keys;
}

}  // namespace

torch::Tensor find_subjects(const Dataset& data, const Schema* schema) {
  torch::Tensor keys = data.group;
  if (!keys.defined() && schema != nullptr) {
    std::vector<int64_t> real_columns;
    for (const auto& [index, column] : std::views::enumerate(schema->get_base_features())) {
      if (column.type == ColumnType::kReal) real_columns.push_back(index);
    }
    if (real_columns.size() > 1)
      keys = infer_groups(data.x.cpu().index_select(1, torch::tensor(real_columns)));
  }
  if (!keys.defined()) return {};
  keys = keys.cpu();
  const torch::Tensor indices =
      std::get<1>(at::_unique(keys.masked_fill(keys.isnan(), 0), /*sorted=*/true, /*return_inverse=*/true));
  const torch::Tensor subjects =
      at::where(keys.isnan(), torch::arange(data.rows(), 2 * data.rows()), indices);
  return count_rows_per_group(subjects) > 1 ? subjects : torch::Tensor();
}

int64_t choose_holdout_size(const Dataset& data, const Model& model, double rows_per_subject,
                            std::optional<double> fraction) {
  const int64_t rows = data.rows();
  if (!fraction && is_contingency_table(data, model)) return 0;
  if (!fraction)
    return std::clamp<int64_t>(
        rows / 10, std::clamp<int64_t>(rows / 5, 1, std::min(50'000LL, std::llround(100 * rows_per_subject))),
        50'000);
  if (*fraction == 0) return 0;
  return std::clamp<int64_t>(std::llround(*fraction * static_cast<double>(rows)), 1, rows - 1);
}

Holdout split_holdout(const Dataset& data, const std::vector<Column>& columns, int64_t count,
                      const at::Generator& generator) {
  constexpr double kMaxChanceDuplicates = 0.05;
  const torch::Tensor rows = concat_columns(data.x, data.context);
  auto duplicates = static_cast<double>(data.rows());  // expected per row, by chance
  for (int64_t i = 0; i < std::ssize(columns) && duplicates > kMaxChanceDuplicates; ++i)
    duplicates *= estimate_tie_probability(columns[i], rows.select(1, i));

  if (data.group.defined() || (duplicates <= kMaxChanceDuplicates &&
                               std::ranges::contains(columns, ColumnType::kReal, &Column::type))) {
    const auto [keys, order] =
        compute_row_keys(data.group.defined() ? data.group.unsqueeze(1) : rows, generator)
            .sort(/*stable=*/true, 0, false);
    // Duplicates of the row at the split index go to the side that leaves both subsets non-empty.
    const auto smaller_count = (keys < keys[count]).sum().item<int64_t>();
    const int64_t split_index =
        smaller_count > 0 ? smaller_count : (keys <= keys[count]).sum().item<int64_t>();
    if (split_index < data.rows()) return {order.slice(0, split_index), order.slice(0, 0, split_index)};
  }
  const torch::Tensor order = torch::randperm(data.rows(), generator, torch::kLong);
  return {order.slice(0, count), order.slice(0, 0, count)};
}

std::vector<Column> make_placeholder_columns(const Variables& variables) {
  std::vector<Column> columns(variables.features + variables.context);
  for (int64_t i = 0; i < variables.features; ++i) {
    if (variables.get_category_count(i) > 0) columns[i].type = ColumnType::kCategorical;
  }
  return columns;
}

}  // namespace dgm
