
#include "dgm/api/fitted_model.h"

#include "api/row_job.h"
#include "api/table_input.h"
#include "core/checks.h"
#include "dgm/io/model_file.h"
#include "dgm/latent/gaussian_mixture.h"
#include "montecarlo/weighted_mean.h"

namespace dgm {
namespace {

/// Returns z0, z1, ..., or for a mixture p0, p1, ... Throws for a model that has no latent coordinates.
std::vector<Column> make_latent_columns(const TableModel& model) {
  if (model.latent_features() == 0)
    fail<UsageError>("{} has no latent coordinates; use a flow (such as --model nsf), dlgm or gmm",
                     model.inner().recipe()->model);
  const char prefix = model.inner().as<GaussianMixture>() != nullptr ? 'p' : 'z';
  std::vector<Column> columns;
  for (int64_t i = 0; i < model.latent_features(); ++i) columns.push_back({fmt::format("{}{}", prefix, i)});
  return columns;
}

}  // namespace

FittedModel::FittedModel(const std::shared_ptr<Model>& model, Logger logger)
    : model_(std::dynamic_pointer_cast<TableModel>(model)), logger_(std::move(logger)) {
  if (!model_) fail<UsageError>("FittedModel: model must be a dgm::TableModel, which has column names");
}

void FittedModel::save(const std::string& path) const { dgm::save(*model_, path); }

Evaluation FittedModel::evaluate(const DataSource& data, const EvaluateOptions& options) const {
  const Schema& schema = model_->schema();
  api::RowDiagnostics diagnostics(logger_);
  montecarlo::WeightedMean scores;
  std::string weight_name;
  api::RowScorer scorer(*model_);
  api::BatchExecutor executor(*model_);
  const auto add_chunk = [&](const Table& table) {
    api::Selection selection = api::Selection::match(table, *model_);
    selection.weight = api::find_weight_column(options.weight, table, schema);
    if (selection.weight) weight_name = table.names()[*selection.weight];
    const api::TableRows rows(table, selection);
    scores.add(diagnostics.add_scores(rows, scorer, &executor).squeeze(1).masked_select(rows.complete),
               selection.weight ? rows.data.weight.masked_select(rows.complete) : torch::Tensor());
  };
  api::for_each_chunk(data, api::add_stored_missing_values(options.read_options, schema), {}, logger_,
                      add_chunk, &executor);
  diagnostics.warn_about_skipped_rows();
  diagnostics.warn_about_failures();
  if (scores.get_count() == 0) fail("every row of {} has weight 0", diagnostics.source);
  if (weight_name.empty() && !schema.weight.empty() && !options.weight)
    logger_.note(fmt::format("{} lacks the model's weight column '{}', so its rows are weighted equally",
                             diagnostics.source, schema.weight));
  return {scores.get_mean(), scores.get_std_error(), diagnostics.row_count - diagnostics.incomplete.count,
          diagnostics.incomplete.count, weight_name};
}

std::unique_ptr<Table> FittedModel::encode(const DataSource& data, const RowOptions& options) const {
  api::RowJob job{
      .select = {}, .compute = {}, .results = make_latent_columns(*model_), .copies_context = true};
  const bool is_mixture = model_->inner().as<GaussianMixture>() != nullptr;
  if (is_mixture) job.results.push_back({"component"});
  job.compute = [&](const Dataset& chunk) {
    torch::Tensor z = model_->encode(chunk.x, chunk.context);
    if (!is_mixture) return z;
    const auto [max_probability, component] = z.max(1, true);
    return at::cat({z, at::where(max_probability.isnan(), max_probability, component)}, 1);
  };
  // A row with a different value in a constant column has zero density but finite coordinates.
  job.inspect = [&](const api::TableRows& rows, const torch::Tensor& /*result*/, bool /*has_failed*/,
                    api::RowDiagnostics& diagnostics) { diagnostics.add_impossible_rows(rows, *model_); };
  return api::map_model_rows(*model_, std::move(job), data, options, logger_, is_mixture);
}

std::unique_ptr<Table> FittedModel::decode(const DataSource& latents, const RowOptions& options) const {
  const Schema& schema = model_->schema();
  if (model_->latent_features() > 0 && !model_->supports_decode())
    fail<UsageError>("{} does not support decode; use a flow or dlgm", model_->inner().recipe()->model);
  const Schema input{make_latent_columns(*model_), schema.context};
  return api::run_row_job(
      {.select = [&](const Table& table) { return api::Selection::match(table, input); },
       .compute = [&](const Dataset& chunk) { return model_->decode(chunk.x, chunk.context); },
       .results = schema.features,
       .copies_context = true,
       .image = schema.image},
      latents, options, api::BatchExecutor(*model_), logger_);
}

}  // namespace dgm
