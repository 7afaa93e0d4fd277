#include <torch/utils.h>

#include <filesystem>

#include "api/quality/coverage.h"
#include "api/report/report.h"
#include "api/row_diagnostics.h"
#include "api/table_input.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/api/fitted_model.h"

namespace dgm {
namespace {

std::optional<report::ColumnPair> find_density_map_columns(const std::vector<std::string>& names,
                                                           const std::vector<Column>& features) {
  if (names.empty()) return std::nullopt;
  std::vector<int64_t> columns;
  for (const std::string& name : names) {
    const std::optional<int> column = NameIndex(get_column_names(features)).find(name);
    if (!column) fail_unknown("--map column", name, get_column_names(features));
    if (features[*column].type != ColumnType::kReal && !features[*column].is_ordinal())
      fail<UsageError>("--map: column '{}' is not real-valued", name);
    columns.push_back(*column);
  }
  if (columns.size() != 2 || columns[0] == columns[1])
    fail<UsageError>("--map: expected two different columns, got '{}'", fmt::join(names, ","));
  return report::ColumnPair{columns[0], columns[1]};
}

/// Returns the usable rows of `source`, which the flag `flag` names.
Dataset read_report_rows(const DataSource& source, std::string_view flag, const TableModel& model,
                         const ReadOptions& options, const Logger& logger) {
  const auto table =
      api::read_whole_table(source, api::add_stored_missing_values(options, model.schema()), logger);
  Dataset rows = api::TableRows(*table, api::Selection::match(*table, model)).get_complete_rows();
  if (rows.rows() == 0) fail("{}: {} has no usable row", flag, table->source());
  return rows;
}

/// Returns a sample with missing values for each row of `data`, as far as that row's context is possible.
Dataset draw_synthetic_rows(const TableModel& model, const Dataset& data, const at::Generator& generator) {
  constexpr int64_t kMaxRows = 50'000;
  const torch::NoGradGuard no_grad;
  const torch::Tensor context = subsample_rows(data.context, kMaxRows);
  const int64_t count = context.defined() ? context.size(0) : std::min(data.rows(), kMaxRows);
  const Dataset drawn{model.sample(count, context, generator).cpu(), context};
  Dataset samples = drawn.select((~drawn.x.isnan().any(1)).nonzero().squeeze(1));
  samples.x.masked_fill_(model.sample_missing_cells(samples.x, samples.context, generator).cpu(),
                         std::nan(""));
  return samples;
}

std::optional<SampleQuality> assess_model(const TableModel& model, const Dataset& data,
                                          const ReportOptions& options, const Logger& logger) {
  constexpr int64_t kMinRows = 30;
  if (model.schema().image || data.rows() < kMinRows) return std::nullopt;
  const ReadOptions& read_options = options.evaluation.read_options;
  const Dataset samples =
      options.synthetic ? read_report_rows(*options.synthetic, "--synthetic", model, read_options, logger)
                        : draw_synthetic_rows(model, data, make_generator(derive_seed(options.seed, 0)));
  if (samples.rows() < kMinRows) return std::nullopt;
  return assess_samples(model.schema(), data, samples,
                        options.test
                            ? read_report_rows(*options.test, "--test", model, read_options, logger).x
                            : torch::Tensor());
}

}  // namespace

Report FittedModel::make_report(const DataSource& data, const ReportOptions& options) const {
  const Schema& schema = model_->schema();
  const std::optional<report::ColumnPair> density_map_columns =
      find_density_map_columns(options.map, schema.features);
  const auto table = api::read_whole_table(
      data, api::add_stored_missing_values(options.evaluation.read_options, schema), logger_);
  api::Selection selection = api::Selection::match(*table, *model_);
  selection.weight = api::find_weight_column(options.evaluation.weight, *table, schema);
  const api::TableRows rows(*table, selection);
  api::RowDiagnostics diagnostics(logger_);
  api::RowScorer scorer(*model_);
  const torch::Tensor log_prob = diagnostics.add_scores(rows, scorer);
  diagnostics.warn_about_skipped_rows();
  diagnostics.warn_about_failures();

  const torch::Tensor used_rows =
      (selection.weight ? rows.complete & (rows.data.weight > 0) : rows.complete).nonzero().squeeze(1);
  if (used_rows.numel() == 0) fail("every row of {} has weight 0", table->source());
  const Dataset used_data = rows.data.select(used_rows);
  std::optional<SampleQuality> quality = assess_model(*model_, used_data, options, logger_);
  std::vector<Coverage> coverage =
      quality::measure_coverage(*model_, used_data, make_generator(derive_seed(options.seed, 1)));
  std::string page = report::render_page(
      {.model = *model_,
       .model_name = options.model_name,
       .data_name = std::filesystem::path(table->source()).filename(),
       .data = used_data,
       .log_prob = log_prob.squeeze(1).index_select(0, used_rows),
       .weight_name = selection.weight ? table->names()[*selection.weight] : "",
       .skipped_row_count = rows.incomplete_count,
       .format_row_location =
           [&](int64_t row) {
             return table->format_location(used_rows[row].item<int64_t>()).substr(table->source().size() + 2);
           },
       .density_map_columns = density_map_columns,
       .generator = make_generator(options.seed),
       .quality = quality,
       .coverage = coverage});
  return {std::move(page), std::move(quality), std::move(coverage)};
}

}  // namespace dgm
