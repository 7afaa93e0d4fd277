#include "api/row_job.h"
#include "core/checks.h"
#include "queries/explainer.h"
#include "queries/outliers.h"
#include "queries/p_values.h"

namespace dgm::api {
namespace {

/// Returns the calibration of `views`. If that has no p-values, they are fitted to the model's samples.
Calibration prepare_calibration(const queries::ModelViews& views, const Logger& logger) {
  Calibration calibration = views.get_calibration();
  if (!calibration.scores.empty()) return calibration;
  logger.warn(
      "the model has no scores of held-out rows, so p_value is relative to its own samples and may be too "
      "small; "
      "train it again, with validation rows");
  const auto& [x, context] = views.get_samples();
  queries::fit_p_values(queries::OutlierScorer(views, calibration.columns).score_rows(x, context), {},
                        calibration);
  if (calibration.scores.empty()) fail("--p-value: the model's own samples have no finite scores");
  return calibration;
}

/// Appends the cells of `explanations` [rows, 2] from RowExplainer. If a column has labels or times, the
/// expected values are text.
void append_explanations(const std::vector<Column>& columns, const torch::Tensor& explanations,
                         std::vector<Cells>& blocks) {
  std::vector<std::string> names, values;
  for (const auto& [index, value] :
       std::views::zip(to_vector(explanations.select(1, 0)), to_vector(explanations.select(1, 1)))) {
    const Column* column = std::isnan(index) ? nullptr : &columns[static_cast<size_t>(index)];
    names.push_back(column != nullptr ? column->name : "");
    values.push_back(column != nullptr ? column->format_value(value) : "");
  }
  const bool has_text = std::ranges::any_of(
      columns, [](const Column& column) { return !column.labels.empty() || is_calendar(column.clock); });
  blocks.emplace_back(std::move(names));
  blocks.push_back(has_text ? Cells(std::move(values)) : Cells(explanations.slice(1, 1)));
}

}  // namespace
}  // namespace dgm::api

namespace dgm {

std::unique_ptr<Table> FittedModel::score(const DataSource& data, const ScoreOptions& options) const {
  const std::vector<Column>& columns = model_->schema().features;
  api::RowJob job{.select = {}, .compute = {}, .results = {{"log_prob"}}};
  if (options.by_column) {
    const Recipe& recipe = *model_->inner().recipe();
    if (!recipe.abilities.terms)
      fail<UsageError>(
          "--by-column: {} has no per-column terms; use --explain, or a model such as made or bayes-net",
          recipe.model);
    for (const Column& column : columns) job.results.push_back({"log_prob_" + column.name});
  }
  const queries::ModelViews views(*model_);
  std::optional<Calibration> calibration;
  std::optional<queries::OutlierScorer> outlier_scorer;
  if (options.p_value) {
    calibration = api::prepare_calibration(views, logger_);
    outlier_scorer.emplace(views, calibration->columns);
    job.results.push_back({"p_value"});
  }
  std::optional<queries::RowExplainer> explainer;
  if (options.explain) {
    explainer.emplace(views);
    job.results.insert(job.results.end(), {{"suspect_column"}, {"expected_value"}});
    job.append_results = [&](const torch::Tensor& result, std::vector<Cells>& blocks) {
      blocks.emplace_back(result.slice(1, 0, -2));
      api::append_explanations(columns, result.slice(1, -2), blocks);
    };
  }
  api::RowScorer scorer(*model_);
  const auto compute_log_probs = [&](const Dataset& chunk) {
    // Only the last batch of a chunk can have one row, so no two threads use the evaluator at once.
    if (options.evaluator != nullptr && !options.by_column && chunk.rows() == 1 && !contains_nan(chunk.x)) {
      const std::vector<double> context =
          chunk.context.defined() ? to_vector(chunk.context) : std::vector<double>();
      return torch::full({1, 1}, options.evaluator->log_prob(to_vector(chunk.x), context), torch::kDouble);
    }
    if (!options.by_column) return scorer.score_rows(chunk.x, chunk.context);
    const torch::Tensor terms = model_->log_prob_by_feature(chunk.x, chunk.context);
    return at::cat({terms.sum(1, true).masked_fill(terms.isneginf().any(1, true), -INFINITY), terms}, 1);
  };
  job.compute = [&](const Dataset& chunk) {
    torch::Tensor result = compute_log_probs(chunk).cpu();
    if (calibration) {
      const torch::Tensor scores = outlier_scorer->score_rows(chunk.x, chunk.context, result.select(1, 0));
      result = concat_columns(result, queries::compute_p_values(*calibration, scores).unsqueeze(1));
    }
    return explainer ? concat_columns(result, explainer->explain_rows(chunk.x, chunk.context)) : result;
  };
  job.inspect = [&](const api::TableRows& rows, const torch::Tensor& /*result*/, bool has_failed,
                    api::RowDiagnostics& diagnostics) {
    if (has_failed) diagnostics.add_impossible_rows(rows, *model_);
  };
  return api::map_model_rows(*model_, std::move(job), data, options.rows, logger_, !options.by_column);
}

}  // namespace dgm
