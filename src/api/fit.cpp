#include "dgm/api/fit.h"

#include <ATen/Parallel.h>

#include <set>

#include "api/conditions.h"
#include "api/resources.h"
#include "api/schema_inference.h"
#include "api/table_input.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "dgm/ensemble/ensemble.h"
#include "dgm/factorized/graph_search.h"
#include "dgm/factorized/made.h"
#include "dgm/latent/gaussian_mixture.h"
#include "dgm/models/builtins.h"
#include "dgm/tables/graph.h"
#include "dgm/train/row_store.h"
#include "distributions/formulas.h"

namespace dgm {
namespace api {
namespace {

Recipe select_recipe(const FitOptions& options) {
  const std::string name = options.model.value_or(options.graph ? "bayes-net" : "auto");
  Recipe recipe = registry().recipe(name, options.settings);
  if (!recipe.abilities.graph && options.graph)
    fail<UsageError>("--graph: {} does not accept a graph; use --model bayes-net", name);
  return recipe;
}

/// Returns how many cells of the table fit in memory. All ranks get the same number.
int64_t compute_cell_budget(const FitOptions& options) {
  constexpr double kProgramBytes = 350 * 0x1p20;
  constexpr double kBytesPerCell = 200;  // includes the chunk, sample, window and allocator overhead
  constexpr double kMinCells = 1 << 17;
  const double bytes = options.memory_bytes ? *options.memory_bytes : get_default_memory_budget();
  const double cell_count = std::clamp((bytes - kProgramBytes) / kBytesPerCell, kMinCells, 0x1p50);
  return options.train_options.team.broadcast(torch::scalar_tensor(cell_count, torch::kDouble))
      .item<int64_t>();
}

std::vector<Edge> find_edges(const NamedEdges& edges, const Schema& schema) {
  const std::vector<Column> columns = schema.columns();
  std::set<Edge> graph;
  for (const auto& [parent, child] : edges)
    graph.insert(
        {find_model_column("--graph", parent, columns), find_model_column("--graph", child, columns)});
  return {graph.begin(), graph.end()};
}

std::vector<Edge> load_graph(const std::variant<std::string, NamedEdges>& source, const Schema& schema) {
  const std::vector<std::string> names = get_column_names(schema.columns());
  const auto* edges = std::get_if<NamedEdges>(&source);
  const std::string path = edges != nullptr ? "the graph" : std::get<std::string>(source);
  std::vector<Edge> graph = edges != nullptr ? find_edges(*edges, schema) : read_graph(path, names);
  for (const Edge& edge : graph) {
    if (edge.child >= std::ssize(schema.features))
      fail("{}: '{}' is in --context, so it cannot be a child of '{}'", path, names[edge.child],
           names[edge.parent]);
  }
  return graph;
}

void warn_about_isolated_columns(const Schema& schema, const Logger& logger) {
  const std::vector<std::string> names = get_column_names(schema.columns());
  std::vector<std::string> isolated_names = get_column_names(schema.features);
  for (const Edge& edge : schema.graph) {
    std::erase(isolated_names, names[edge.parent]);
    std::erase(isolated_names, names[edge.child]);
  }
  if (!isolated_names.empty())
    logger.warn(fmt::format(
        "the graph has no edges for {}; such columns are modelled as independent, so they confound no effect",
        fmt::join(isolated_names, ", ")));
}

/// Returns a graph between the feature columns of `schema`, learned from `rows`.
std::vector<Edge> learn_column_graph(const Schema& schema, const Dataset& rows) {
  const auto encode_linearly = [](const std::vector<Column>& columns, const torch::Tensor& cells) {
    ColumnMap map(columns, Standardize::kNoKnee);
    map.initialize(cells);
    return map.encode(cells.to(torch::kDouble)).value;
  };
  Variables variables = ColumnMap::make_variables(schema.features);
  if (variables.features == 0) return {};
  torch::Tensor context;
  if (const Variables given = ColumnMap::make_variables(schema.context); given.features > 0) {
    context = formulas::one_hot_encode(encode_linearly(schema.context, rows.context), given.categories);
    variables.context = context.size(1);
  }
  const std::vector<int64_t> columns = ColumnMap::compute_feature_columns(schema.features);
  std::set<Edge> graph;
  for (const Edge& edge :
       learn_graph(variables, encode_linearly(schema.features, rows.x), context, rows.weight))
    graph.insert({columns[edge.parent], columns[edge.child]});
  return {graph.begin(), graph.end()};
}

Dataset read_validation_rows(const FitOptions& options, const TableModel& model) {
  const auto table = read_whole_table(*options.valid, options.read_options, options.logger);
  Selection selection = Selection::match(*table, model);
  selection.weight = find_weight_column(options.weight.value_or(""), *table, model.schema());
  const TableRows rows(*table, selection);
  RowDiagnostics diagnostics(options.logger);
  diagnostics.add_rows(rows);
  diagnostics.add_impossible_rows(rows, model);
  diagnostics.warn_about_skipped_rows();
  Dataset data = rows.get_complete_rows();
  if (diagnostics.impossible.count == 0) return data;
  if (diagnostics.impossible.count == data.rows())
    fail("--valid: {}", diagnostics.describe_impossible_rows());
  options.logger.warn("--valid: skipped the rows with " + diagnostics.describe_impossible_rows());
  return data.select((~model.find_impossible_cells(data.x, data.context).any(1)).nonzero().squeeze(1));
}

std::string describe_training_table(const SchemaInference& inference, RowStore& rows,
                                    const FitOptions& options) {
  const Dataset& sample = rows.get_sample();
  std::vector<std::string> lines = inference.describe_columns();
  if (rows.spilled_rows() > 0) {
    lines.push_back(fmt::format("--memory allows {} rows in memory; the other rows are stored on disk in {}",
                                sample.rows(), options.spill_directory.string()));
  } else if (contains_nan(sample.x)) {
    lines.push_back("learning from rows with " +
                    format_count(sample.x.isnan().sum().item<int64_t>(), "missing value"));
  }
  return fmt::format("{} has {}\n{}", inference.diagnostics.source,
                     format_count(inference.diagnostics.row_count, "row"), fmt::join(lines, "\n"));
}

}  // namespace
}  // namespace api

FitJob::FitJob(const DataSource& data, FitOptions options)
    : options_(std::move(options)), recipe_(api::select_recipe(options_)) {
  TrainOptions& train_options = options_.train_options;
  if (options_.valid && train_options.valid_fraction)
    fail<UsageError>("--valid and --valid-fraction are mutually exclusive");
  train_options.check();

  std::optional<api::SchemaInference> inference;
  const auto add_chunk = [&](const Table& chunk) {
    if (!inference) {
      inference.emplace(options_, chunk, recipe_);
      rows_ = std::make_shared<RowStore>(options_.spill_directory, std::max<int64_t>(chunk.rows(), 2),
                                         train_options.seed, train_options.team);
    }
    rows_->add(inference->read_chunk(chunk));
  };
  api::for_each_chunk(data, options_.read_options, {api::compute_cell_budget(options_), Table::kAllRows},
                      options_.logger, add_chunk);
  inference.value().diagnostics.warn_about_skipped_rows();
  inference->build_schema(rows_->get_sample());
  if (options_.graph) inference->schema.graph = api::load_graph(*options_.graph, inference->schema);
  inference->schema.is_graph_learned = !options_.graph && inference->recipe.abilities.graph;
  if (inference->schema.is_graph_learned)
    inference->schema.graph = api::learn_column_graph(inference->schema, rows_->get_sample());
  inference->add_relations(rows_->get_sample());
  // With `on_note` set, the table summary already reports the excluded columns.
  for (const std::string& exclusion :
       options_.logger.on_note ? std::vector<std::string>() : inference->describe_exclusions())
    options_.logger.warn(exclusion);
  recipe_ = inference->recipe;

  const InitScope init_scope(train_options.seed);
  model_ = std::make_shared<TableModel>(inference->schema, recipe_);
  if (options_.graph) api::warn_about_isolated_columns(inference->schema, options_.logger);
  if (options_.dtype) model_->to(*options_.dtype);
  model_->to(options_.device);
  if (options_.valid) train_options.valid = api::read_validation_rows(options_, *model_);
  table_summary_ = api::describe_training_table(*inference, *rows_, options_);
}

int64_t FitJob::get_row_count() const { return rows_->get_sample().rows() + rows_->spilled_rows(); }

Progress FitJob::run() {
  const Logger& logger = options_.logger;
  const Model& inner = model_->inner();
  logger.note(table_summary_);
  if (model_->schema().is_graph_learned)
    logger.note("learned a graph with " + format_count(std::ssize(model_->schema().graph), "edge"));
  if (inner.as<Made>() != nullptr && !model_->abilities().terms)
    logger.note("no column is purely continuous, so all columns are modelled by a small 'made' network");
  logger.note(fmt::format("training {} on {} of {}{}, with {}", recipe_.model,
                          format_count(get_row_count(), "row"), format_count(model_->features(), "column"),
                          model_->context() > 0 ? fmt::format(", given {}", model_->context()) : "",
                          format_count(at::get_num_threads(), "thread")));
  const InitScope init_scope(options_.train_options.seed);
  Progress result = train(*model_, *rows_, options_.train_options);
  model_->eval();
  if (const auto* mixture = inner.as<GaussianMixture>();
      mixture != nullptr && recipe_.options.integer("components") == 0)
    logger.note("chose " + format_count(mixture->components(), "component"));
  if (const auto* ensemble = inner.as<Ensemble>()) logger.note("chose " + ensemble->get_summary());
  return result;
}

FittedModel fit(const DataSource& data, FitOptions options) {
  FitJob job(data, std::move(options));
  job.run();
  return job.get_model();
}

}  // namespace dgm
