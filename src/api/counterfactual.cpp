#include "queries/counterfactual.h"

#include "api/conditions.h"
#include "api/extrapolation.h"
#include "api/query_cases.h"
#include "api/table_rewriter.h"
#include "core/checks.h"

namespace dgm {

std::unique_ptr<Table> FittedModel::compute_counterfactuals(
    const DataSource& data, const std::map<std::string, std::string>& interventions,
    const CounterfactualOptions& options) const {
  const std::vector<Column> columns = model_->schema().columns();
  if (model_->inner().as<BayesNet>() == nullptr)
    fail<UsageError>("{} has no graph; counterfactuals require --model bayes-net",
                     model_->inner().recipe()->model);
  if (interventions.empty()) fail<UsageError>("--do is missing: specify an intervention as COL=VALUE");
  const std::map<int64_t, double> values = api::parse_column_values(interventions, "--do", columns);
  api::ExtrapolationCheck extrapolation(*model_);
  extrapolation.add_values(values);
  api::warn_about_learned_graph(model_->schema(), logger_);

  const at::Generator generator = api::make_sampling_generator(options.seed);
  std::unique_ptr<Table> result =
      api::rewrite_table(*model_, data, options.out, options.read_options, logger_, [&](api::TableRows rows) {
        // A row without a result would be copied, and look like one that the intervention does not change.
        const torch::Tensor is_impossible =
            model_->find_impossible_cells(rows.data.x, rows.data.context).cpu();
        if (is_impossible.any().item<bool>())
          fail("{}", rows.describe_first_impossible(is_impossible, columns));
        if (rows.data.context.defined() && contains_nan(rows.data.context)) {
          const auto [row, column] = api::find_first_true(rows.data.context.isnan());
          fail("{}: a context value is missing",
               rows.table.format_location(row, rows.selection.context[column]));
        }
        extrapolation.add_rows(rows.data.x, rows.data.context);
        rows.incomplete_count = 0;  // a row without any observed feature still takes the set values
        const torch::Tensor cells = rows.map_complete_rows([&](const Dataset& chunk) {
          return queries::compute_counterfactuals(*model_, chunk.x, chunk.context, values, generator);
        });
        return cells.masked_fill(cells == concat_columns(rows.data.x, rows.data.context), std::nan(""));
      });
  extrapolation.log_warning(logger_);
  return result;
}

}  // namespace dgm
