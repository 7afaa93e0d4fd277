#include "api/conditions.h"
#include "api/extrapolation.h"
#include "api/row_job.h"
#include "core/checks.h"
#include "core/text.h"
#include "queries/predictor.h"

namespace dgm::api {
namespace {

/// Returns the point masses of a real `column` that are codes rather than amounts: a negative value in a
/// non-negative column, or a run of nines that is far from the range in `summary`.
std::vector<double> find_sentinels(const Column& column, const ColumnSummary& summary) {
  const double margin = 3 * (summary.high - summary.low);
  std::vector<double> sentinels = column.values;
  std::erase_if(sentinels, [&](double value) {
    const bool is_nines = fmt::to_string(value).find_first_not_of("-.9") == std::string::npos;
    const bool is_far = margin > 0 && (value < summary.low - margin || value > summary.high + margin);
    return column.type != ColumnType::kReal ||
           !((value < 0 && column.support.low >= 0) || (is_nines && is_far));
  });
  return sentinels;
}

/// The output columns for a target. A number with few values has both kinds of summary. A sentinel has a
/// probability, and is left out of the other summaries.
class PredictionLayout {
 public:
  PredictionLayout(Column target, std::vector<double> levels, const ColumnSummary& summary)
      : target_(std::move(target)),
        levels_(std::move(levels)),
        sentinels_(find_sentinels(target_, summary)),
        spread_(summary.spread) {
    constexpr size_t kMaxOrdinalCategories = 20;
    has_categories_ = target_.type != ColumnType::kReal &&
                      (!target_.is_ordinal() || target_.values.size() <= kMaxOrdinalCategories);
    const auto add_column = [&](std::string name) {
      columns_.push_back(target_);
      columns_.back().name = std::move(name);
    };
    if (target_.labels.empty()) {
      add_column("mean");
      columns_.push_back({"std"});
      for (const double level : levels_) add_column(fmt::format("q{}", level));
    }
    for (const double value : sentinels_) columns_.push_back({fmt::format("p_{}", value)});
    if (!has_categories_) return;
    add_column("prediction");
    for (size_t i = 0; i < target_.values.size(); ++i)
      columns_.push_back({"p_" + target_.format_category(i)});
  }

  const std::vector<Column>& get_columns() const { return columns_; }

  std::vector<double> summarize_distribution(const queries::CellDistribution& distribution) const {
    std::vector<double> row;
    if (!sentinels_.empty()) {
      row = queries::summarize_numbers(target_, distribution.exclude_values(sentinels_), levels_, spread_);
      for (const double value : sentinels_) row.push_back(distribution.get_probability(value));
    } else if (target_.labels.empty()) {
      row = queries::summarize_numbers(target_, distribution, levels_, spread_);
    }
    if (is_calendar(target_.clock) &&
        (target_.clock == Clock::kDate || target_.clock == Clock::kMonth || target_.grid.step >= 1))
      row.front() = std::round(row.front());
    if (!has_categories_) return row;
    row.push_back(distribution.find_mode());
    for (const double value : target_.values) row.push_back(distribution.get_probability(value));
    return row;
  }

 private:
  Column target_;
  std::vector<double> levels_, sentinels_;
  double spread_;
  bool has_categories_ = false;
  std::vector<Column> columns_;
};

void check_quantile_levels(const std::vector<double>& levels) {
  for (const double level : levels) {
    if (!(level > 0 && level < 1))
      fail<UsageError>("--quantiles must be between 0 and 1, exclusive, but one is {}", level);
    if (std::ranges::count(levels, level) > 1) fail<UsageError>("--quantiles lists {} twice", level);
  }
}

/// Returns the indices of the features other than `target` that `table` has, and warns about the others.
std::vector<int64_t> find_input_features(const Table& table, const Schema& schema, int64_t target,
                                         const Logger& logger) {
  std::vector<int64_t> inputs;
  std::vector<std::string> absent_names;
  for (const auto& [index, column] : std::views::enumerate(schema.features)) {
    if (index == target) continue;
    if (!table.has_header() || table.find(column.name)) {
      inputs.push_back(index);
    } else {
      absent_names.push_back(column.name);
    }
  }
  if (inputs.empty() && schema.context.empty() && !absent_names.empty())
    fail("{}", table.describe_missing_column(absent_names.front()));
  // The context alone is the usual input of a conditional model.
  if (!absent_names.empty() && !inputs.empty())
    logger.warn(fmt::format("{} lacks {}, which {} treated as missing: {:.200}", table.source(),
                            format_count(std::ssize(absent_names), "model column"),
                            absent_names.size() == 1 ? "is" : "are",
                            fmt::to_string(fmt::join(absent_names, ", "))));
  return inputs;
}

/// Matches the features `inputs` and the context. A table without a header may have the target's column or
/// not.
Selection select_inputs(const Table& table, const Schema& schema, const std::vector<int64_t>& inputs,
                        int64_t target) {
  Schema requested{{}, schema.context};
  for (const int64_t index : inputs) requested.features.push_back(schema.features[index]);
  const bool has_unnamed_target = !table.has_header() && table.names().size() == schema.columns().size();
  Selection selection = Selection::match(table, has_unnamed_target ? schema : requested);
  if (has_unnamed_target) {
    selection.features.erase(selection.features.begin() + target);
    selection.column_specs = requested.columns();
  }
  selection.allows_missing_features = selection.allows_empty_rows = true;
  return selection;
}

}  // namespace
}  // namespace dgm::api

namespace dgm {

std::unique_ptr<Table> FittedModel::predict(const DataSource& data, const std::string& target,
                                            const PredictOptions& options) const {
  constexpr double kMinEffectiveDraws = 20;
  const Schema& schema = model_->schema();
  const int64_t index = api::find_model_column("--target", target, schema.columns());
  if (index >= model_->features())
    fail<UsageError>("--target: '{}' is a context column, so the model has no distribution of it", target);
  api::check_quantile_levels(options.quantiles);
  const queries::ModelViews views(*model_);
  const api::PredictionLayout layout(schema.features[index], options.quantiles,
                                     views.get_calibration().columns[index]);
  const queries::ColumnPredictor predictor(views, index);
  std::vector<int64_t> inputs;
  api::RowJob job{.select = {}, .compute = {}, .results = layout.get_columns()};
  job.select = [&](const Table& table) {
    inputs = api::find_input_features(table, schema, index, logger_);
    return api::select_inputs(table, schema, inputs, index);
  };
  const auto expand_inputs = [&](const torch::Tensor& x) {
    return x.new_full({x.size(0), model_->features()}, std::nan(""))
        .index_copy_(1, torch::tensor(inputs, torch::kLong), x);
  };
  job.compute = [&](const Dataset& chunk) {
    // The last column is the effective sample size.
    torch::Tensor result =
        torch::full({chunk.rows(), std::ssize(layout.get_columns()) + 1}, std::nan(""), torch::kDouble);
    predictor.predict(
        expand_inputs(chunk.x), chunk.context,
        [&](int64_t row, const queries::CellDistribution& distribution, double effective_draws) {
          *std::ranges::copy(layout.summarize_distribution(distribution),
                             result.mutable_data_ptr<double>() + row * result.size(1))
               .out = effective_draws;
        });
    return result;
  };
  api::ExtrapolationCheck extrapolation(*model_);
  api::OccurrenceCounter unreliable_rows, unseen_cells, unseen_contexts;
  job.inspect = [&](const api::TableRows& rows, const torch::Tensor& result, bool /*has_failed*/,
                    api::RowDiagnostics& diagnostics) {
    const torch::Tensor x = expand_inputs(rows.data.x);
    extrapolation.add_rows(x, rows.data.context);
    unreliable_rows.add_cells(rows.table, result.slice(1, -1) < kMinEffectiveDraws);
    const torch::Tensor is_impossible = model_->find_impossible_cells(x, rows.data.context).cpu();
    const torch::Tensor is_unseen_context = is_impossible.slice(1, model_->features());
    const torch::Tensor is_unseen_input = is_impossible.index_select(1, torch::tensor(inputs, torch::kLong));
    const auto count_cells = [&](api::OccurrenceCounter& counter, const torch::Tensor& cells) {
      counter.add(cells.sum().item<int64_t>(),
                  [&] { return rows.describe_first_impossible(cells, rows.selection.column_specs); });
    };
    count_cells(unseen_cells, is_unseen_input);
    count_cells(unseen_contexts, concat_columns(at::zeros_like(is_unseen_input), is_unseen_context));
    if (unseen_contexts.count > 0) diagnostics.failed = {};
  };
  std::unique_ptr<Table> result =
      api::map_model_rows(*model_, std::move(job), data, options.rows, logger_, true);
  extrapolation.log_warning(logger_);
  if (unseen_cells.count > 0)
    logger_.warn(fmt::format("treated {} as missing (first: {})", format_count(unseen_cells.count, "cell"),
                             unseen_cells.first_location));
  if (unseen_contexts.count > 0)
    logger_.warn(fmt::format("no result for the rows with {} (first: {})",
                             format_count(unseen_contexts.count, "unseen context value"),
                             unseen_contexts.first_location));
  api::warn_about_low_sample_size("the prediction", unreliable_rows, kMinEffectiveDraws, logger_);
  return result;
}

}  // namespace dgm
