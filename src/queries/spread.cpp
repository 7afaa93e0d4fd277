#include "queries/spread.h"

#include "backends/blocks.h"
#include "core/tensors.h"
#include "queries/predictor.h"

namespace dgm::queries {
namespace {

constexpr int64_t kMinSpreadRows = 200;

/// Returns the scale of the normal scores of the probability integral transforms `levels`, from their outer
/// part.
double estimate_spread(const std::vector<double>& levels) {
  if (std::ssize(levels) < kMinSpreadRows) return 1;
  const torch::Tensor coverages = torch::linspace(0.7, 0.96, 14, torch::kDouble);
  const torch::Tensor scores = at::special_ndtri(to_tensor(levels).clamp(1e-6, 1 - 1e-6)).abs();
  const auto log_spread =
      (scores.quantile(coverages).sum() / at::special_ndtri((1 + coverages) / 2).sum()).log().item<double>();
  // Positive-part shrinkage by the standard error. It is weaker for widening, since undercoverage costs more.
  const double threshold = (log_spread > 0 ? 0.5 : 1.5) * 0.8 / std::sqrt(static_cast<double>(levels.size()));
  return std::abs(log_spread) > threshold
             ? std::clamp(std::exp(log_spread - threshold * threshold / log_spread), 0.5, 2.0)
             : 1;
}

/// Predicts each continuous feature in at most `max_row_count` rows of `x`, and returns `summarize` of the
/// values that `measure` gives for its cells and their distributions. The result is 1 for any other feature.
std::vector<double> measure_predictions(const ModelViews& views, const torch::Tensor& x,
                                        const torch::Tensor& context, int64_t max_row_count,
                                        const std::function<double(const CellDistribution&, double)>& measure,
                                        const std::function<double(const std::vector<double>&)>& summarize) {
  constexpr int64_t kMaxCells = 10'000;
  const TableModel& model = views.model();
  std::vector<double> results(model.features(), 1);
  // An incomplete row would need importance sampling.
  const torch::Tensor usable =
      (~x.isnan().any(1) | (views.get_predictable_view() != nullptr)).nonzero().squeeze(1);
  const int64_t row_count = std::min(usable.size(0), kMaxCells / model.features());
  if (row_count < kMinSpreadRows || !model.is_exact()) return results;
  const torch::Tensor rows =
      usable.take(torch::randperm(usable.size(0), make_generator(0), torch::kLong).to(x.device()))
          .slice(0, 0, std::min(row_count, max_row_count));
  const torch::Tensor sample = gather_rows(x, rows);
  const torch::Tensor sample_context = gather_rows(context, rows);
  const auto measure_column = [&](int64_t index) {
    const Column& column = model.schema().features[index];
    if (column.type != ColumnType::kReal || column.has_point_masses() || column.range.periodic) return;
    const std::vector<double> cells = to_vector(sample.select(1, index));
    std::vector<double> values;
    ColumnPredictor(views, index)
        .predict(
            sample, sample_context,
            [&](int64_t row, const CellDistribution& distribution, double effective_draws) {
              if (std::isinf(effective_draws) && !std::isnan(cells[row]) && distribution.compute_stddev() > 0)
                values.push_back(measure(distribution, cells[row]));
            });
    if (!values.empty()) results[index] = summarize(values);
  };
  if (get_worker_count(model.tensor_options().device()) > 1) {
    run_in_parallel(model.features(), measure_column);
  } else {
    for (int64_t index = 0; index < model.features(); ++index) measure_column(index);
  }
  return results;
}

}  // namespace

std::vector<double> estimate_spreads(const ModelViews& views, const torch::Tensor& x,
                                     const torch::Tensor& context) {
  return measure_predictions(views, x, context, 1000, &CellDistribution::compute_cdf, estimate_spread);
}

std::vector<double> measure_widths(const ModelViews& views, const torch::Tensor& x,
                                   const torch::Tensor& context) {
  return measure_predictions(
      views, x, context, 96,
      [](const CellDistribution& distribution, double /*cell*/) { return distribution.compute_stddev(); },
      [](const std::vector<double>& stddevs) {
        return to_tensor(stddevs).log().mean().exp().item<double>();
      });
}

}  // namespace dgm::queries
