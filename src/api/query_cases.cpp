#include "api/query_cases.h"

#include <algorithm>
#include <random>

#include "api/conditions.h"
#include "api/extrapolation.h"
#include "api/table_input.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"

namespace dgm::api {

at::Generator make_sampling_generator(std::optional<uint64_t> seed) {
  return make_generator(seed.value_or(std::random_device()()));
}

void warn_about_learned_graph(const Schema& schema, const Logger& logger) {
  if (schema.is_graph_learned)
    logger.warn(
        "--do: the model's graph was learned, so its directions need not be causal; check it with 'dgm "
        "info', and train with --graph");
}

void warn_about_heavy_weights(std::optional<double> pareto_k, double effective_draws, int64_t draws,
                              const Logger& logger) {
  constexpr double kMaxParetoK = 0.7;
  if (pareto_k > kMaxParetoK && effective_draws < static_cast<double>(draws) / 10)
    logger.warn(
        fmt::format("the importance weights have a heavy tail (Pareto k is {:.2f}), so the result is less "
                    "reliable than its effective sample size suggests; increase -n",
                    *pareto_k));
}

QueryCases::QueryCases(const SampleOptions& options, const TableModel& model, const Logger& logger) {
  const std::vector<Column> columns = model.schema().columns();
  const Recipe& recipe = *model.inner().recipe();
  if (!options.query.interventions.empty() && !recipe.abilities.graph)
    fail<UsageError>("--do: {} has no graph; interventions require bayes-net", recipe.model);
  std::map<int64_t, torch::Tensor> given;
  const Query query = parse_query_values(options.query, columns);
  ranges_ = query.ranges;
  if (const auto context_range = ranges_.lower_bound(model.features()); context_range != ranges_.end())
    fail<UsageError>("--given: '{}' is a context column, so it needs a value instead of a range",
                     columns[context_range->first].name);
  for (const auto& [column, value] : query.given) given[column] = torch::full({1}, value, torch::kDouble);
  for (const auto& [column, value] : query.intervened) {
    // Context columns have no parents, so intervening on one equals conditioning on it.
    if (column < model.features()) {
      intervened_[column] = value;
    } else {
      given[column] = torch::full({1}, value, torch::kDouble);
    }
  }
  if (!intervened_.empty()) warn_about_learned_graph(model.schema(), logger);
  if (options.given_file) read_given_file(options, model, logger, given);

  warn_about_extrapolation(model, given, logger);

  std::vector<torch::Tensor> context;
  for (const auto& [column, values] : given) {
    if (column >= model.features()) {
      context.push_back(values.expand({count_}));
    } else {
      evidence_[column] = values.expand({count_});
    }
  }
  for (int64_t column = model.features(); column < std::ssize(columns); ++column) {
    if (!given.contains(column))
      fail<UsageError>("the model is conditional: pass --given {}=VALUE", columns[column].name);
  }
  if (!context.empty()) contexts_ = at::stack(context, 1);

  usable_cases_ = context.empty() ? torch::arange(count_) : (~contexts_.isnan().any(1)).nonzero().squeeze(1);
  if (usable_cases_.size(0) == count_) return;
  const auto [row, column] = find_first_true(contexts_.isnan());
  const std::string message =
      fmt::format("--given-file: a context value is missing in {} (first: {})",
                  format_count(count_ - usable_cases_.size(0), "row"),
                  table_->format_location(row, table_columns_.at(model.features() + column)));
  if (usable_cases_.size(0) == 0) fail("{}", message);
  logger.warn(message + ", so their samples are empty");
}

void QueryCases::warn_about_extrapolation(const TableModel& model,
                                          const std::map<int64_t, torch::Tensor>& given,
                                          const Logger& logger) const {
  ExtrapolationCheck check(model);
  for (const auto& [column, values] : given) check.add_values(column, values);
  check.add_values(intervened_);
  for (const auto& [column, range] : ranges_) check.add_range(column, range);
  check.log_warning(logger);
}

std::optional<int> QueryCases::find_table_column(int64_t model_column) const {
  const auto found = table_columns_.find(model_column);
  return found != table_columns_.end() ? std::optional(found->second) : std::nullopt;
}

/// Reads the columns that no flag sets into `given`. If the file contains every feature, only the context is
/// read, so that there are features to sample.
void QueryCases::read_given_file(const SampleOptions& options, const TableModel& model, const Logger& logger,
                                 std::map<int64_t, torch::Tensor>& given) {
  table_ = read_whole_table(*options.given_file,
                            add_stored_missing_values(options.read_options, model.schema()), logger);
  const Table* table = table_.get();
  const auto is_in_file = [&](const Column& column) {
    return table->has_header() && table->find(column.name);
  };
  const bool has_all_features = std::ranges::all_of(model.schema().features, is_in_file);
  const std::vector<Column> columns = model.schema().columns();
  std::vector<int64_t> selected_columns;
  Schema requested;
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    if (given.contains(i) || intervened_.contains(i) || ranges_.contains(i) ||
        (i < model.features() && (has_all_features || !is_in_file(columns[i]))))
      continue;
    selected_columns.push_back(i);
    requested.features.push_back(columns[i]);
  }
  if (selected_columns.empty() && has_all_features)
    fail<UsageError>("--given-file: {} contains every modelled column, so there is no column to sample",
                     table->source());
  if (selected_columns.empty()) {
    fail<UsageError>(
        "--given-file: {} contains no model column that --given or --do does not already set; {}",
        table->source(),
        table->has_header() ? suggest_name(table->names().front(), get_column_names(columns))
                            : "a header row is required");
  }
  const TableRows rows(*table, Selection::match(*table, requested));
  if (selected_columns.size() + options.keep.size() < table->names().size()) {
    logger.warn(fmt::format("--given-file: using only {} from the {} columns of {}",
                            fmt::join(get_column_names(requested.features), ", "), table->names().size(),
                            table->source()));
  }
  RowDiagnostics diagnostics(logger);
  diagnostics.add_rows(rows);
  diagnostics.warn_about_empty_rows();
  const torch::Tensor unseen =
      ColumnMap(requested.features, Standardize::kKnee).encode(rows.data.x).log_det.isneginf() &
      ~rows.data.x.isnan();
  const torch::Tensor unseen_evidence = unseen & (torch::tensor(selected_columns) < model.features());
  if (unseen_evidence.any().item<bool>())
    fail("{}", rows.describe_first_impossible(unseen_evidence, requested.features));
  if (unseen.any().item<bool>())
    logger.warn(rows.describe_first_impossible(unseen, requested.features) + ", and is treated as missing");
  const torch::Tensor values = rows.data.x.masked_fill(unseen, std::nan(""));
  count_ = table->rows();
  for (int64_t i = 0; i < std::ssize(selected_columns); ++i) {
    given[selected_columns[i]] = values.select(1, i);
    table_columns_[selected_columns[i]] = rows.selection.features[i];
  }
}

std::shared_ptr<TableModel> QueryCases::select_view(const std::shared_ptr<TableModel>& model) const {
  if (!evidence_.empty()) return model->conditionable(gather_rows(contexts_, usable_cases_));
  const std::shared_ptr<TableModel> posterior = model->make_posterior_view();
  return posterior ? posterior : model;
}

std::vector<double> QueryCases::get_case_key(int64_t index) const {
  std::vector<double> key = contexts_.defined() ? to_vector(contexts_[index]) : std::vector<double>();
  for (const auto& [column, value] : get_query(index).given)
    key.insert(key.end(), {static_cast<double>(column), value});
  return key;
}

void QueryCases::clear_query_cells(const torch::Tensor& mask, const torch::Tensor& case_indices) const {
  for (const int64_t column : intervened_ | std::views::keys) mask.select(1, column).zero_();
  for (const int64_t column : ranges_ | std::views::keys) mask.select(1, column).zero_();
  for (const auto& [column, values] : evidence_)
    mask.select(1, column).logical_and_(values.index_select(0, case_indices).isnan());
}

Query QueryCases::get_query(int64_t index) const {
  Query query{.intervened = intervened_, .ranges = ranges_};
  for (const auto& [column, values] : evidence_) {
    if (const auto value = values[index].item<double>(); !std::isnan(value)) query.given[column] = value;
  }
  return query;
}

}  // namespace dgm::api
