#include "queries/explainer.h"

#include <numbers>

#include "core/tensors.h"

namespace dgm::queries {
namespace {

using torch::Tensor;

/// Returns the log-density of `cells` if they are errors: uniform over the categories or point masses of
/// `column`, and a wide Cauchy distribution over its real values.
Tensor score_as_errors(const Column& column, const ColumnSummary& summary, const Tensor& cells) {
  if (column.type == ColumnType::kConstant)
    return at::full_like(cells, -HUGE_VAL);  // its errors are impossible cells
  const double log_uniform = -std::log(std::max<double>(1, static_cast<double>(column.values.size())));
  if (column.type != ColumnType::kReal || summary.stddev == 0) return at::full_like(cells, log_uniform);
  const double width = 3 * summary.stddev;
  return at::where(at::isin(cells, to_tensor(column.values)), log_uniform,
                   -((cells - summary.mean) / width).square().log1p() - std::log(std::numbers::pi * width)) -
         (column.has_point_masses() ? std::numbers::ln2 : 0);
}

}  // namespace

RowExplainer::RowExplainer(const ModelViews& views) : views_(&views) {
  for (int64_t column = 0; column < views.model().features(); ++column)
    predictors_.emplace_back(views, column);
}

// A wrong cell makes the cells that depend on it unexpected too. If exactly one cell is an error, its
// posterior probability is proportional to its density as an error over its density given the rest.
Tensor RowExplainer::explain_rows(const Tensor& x, const Tensor& context) const {
  const TableModel& model = views_->model();
  const std::vector<Column>& columns = model.schema().features;
  std::vector<Tensor> log_odds;
  for (const auto& [i, predictor] : std::views::enumerate(predictors_))
    log_odds.push_back(score_as_errors(columns[i], views_->get_calibration().columns[i], x.select(1, i)) -
                       predictor.score_cells(x, context));
  const Tensor is_impossible = model.find_impossible_cells(x, context).cpu();
  const auto [max_log_odds, suspects] =
      at::stack(log_odds, 1)
          .nan_to_num(-HUGE_VAL, std::nullopt, -HUGE_VAL)
          .masked_fill(is_impossible.slice(1, 0, model.features()), HUGE_VAL)
          .max(1);

  Tensor result = torch::full({x.size(0), 2}, std::nan(""), torch::kDouble);
  for (const auto& [i, predictor] : std::views::enumerate(predictors_)) {
    const Tensor rows = ((suspects == i) & (max_log_odds > -HUGE_VAL)).nonzero().squeeze(1);
    if (rows.numel() == 0) continue;
    const Column& column = columns[i];
    std::vector<double> expected(rows.size(0), std::nan(""));
    predictor.predict(gather_rows(x, rows), gather_rows(context, rows),
                      [&](int64_t row, const CellDistribution& distribution, double /*effective_draws*/) {
                        expected[row] = column.type == ColumnType::kReal || column.is_ordinal()
                                            ? summarize_numbers(column, distribution, {{0.5}}).back()
                                            : distribution.find_mode();
                      });
    result.select(1, 0).index_fill_(0, rows, i);
    result.select(1, 1).index_copy_(0, rows, to_tensor(expected));
  }
  return result;
}

}  // namespace dgm::queries
