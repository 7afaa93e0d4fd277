#include <torch/utils.h>

#include "api/query_cases.h"
#include "api/row_diagnostics.h"
#include "api/table_rewriter.h"
#include "core/text.h"
#include "queries/multiple_imputer.h"

namespace dgm::api {
namespace {

/// Computes imputed values per chunk, and counts unfilled cells and rows with a low effective sample size.
class Imputer {
 public:
  /// Imputes random draws if `generator` is set, and conditional means otherwise.
  Imputer(std::shared_ptr<TableModel> model, const Generator& generator)
      : model_(std::move(model)), views_(*model_) {
    if (generator) multiple_imputer_.emplace(views_, *generator);
  }

  /// Returns [rows, features], with NaN for each cell that is observed or cannot be filled.
  torch::Tensor compute_fills(TableRows rows) {
    // A row without any observed feature is still imputed, if it has its context.
    const torch::Tensor is_missing_cell = rows.data.x.isnan();
    rows.complete = rows.data.context.defined() ? is_missing_cell.any(1) & ~rows.data.context.isnan().any(1)
                                                : is_missing_cell.any(1);
    rows.incomplete_count = rows.table.rows() - rows.complete.sum().item<int64_t>();
    if (!multiple_imputer_ && rows.incomplete_count < rows.table.rows() && (!view_ || model_->context() > 0))
      view_ = model_->make_imputation_view(rows.get_complete_rows().context);

    const torch::Tensor estimates = rows.map_complete_rows([&](const Dataset& chunk) {
      const TableModel::Imputation imputed =
          multiple_imputer_ ? multiple_imputer_->impute_rows(chunk.x, chunk.context)
                            : (view_ ? view_ : model_)->impute_with_diagnostics(chunk.x, chunk.context);
      return at::cat({imputed.x, imputed.effective_draws.unsqueeze(1)}, 1);
    });
    torch::Tensor fills = estimates.slice(1, 0, -1).masked_fill(~is_missing_cell, std::nan(""));

    low_ess_rows_.add_cells(rows.table, estimates.slice(1, -1) < kMinEffectiveDraws);
    unfilled_cells_.add_cells(rows.table, is_missing_cell & fills.isnan());
    missing_count_ += is_missing_cell.sum().item<int64_t>();
    return fills;
  }

  void log_summary(const Logger& logger) const {
    logger.note(fmt::format("filled {}", format_count(missing_count_ - unfilled_cells_.count, "cell")));
    warn_about_low_sample_size("imputation", low_ess_rows_, kMinEffectiveDraws, logger);
    if (multiple_imputer_ && !model_->calibration)
      logger.warn(
          "the model does not record its training row count, so the draws omit its own uncertainty; train it "
          "again");
    if (unfilled_cells_.count > 0)
      logger.warn(fmt::format(
          "could not impute {}, because the context is missing or was never seen in training (first: {})",
          format_count(unfilled_cells_.count, "cell"), unfilled_cells_.first_location));
  }

 private:
  static constexpr double kMinEffectiveDraws = 5;

  std::shared_ptr<TableModel> model_, view_;
  queries::ModelViews views_;
  std::optional<queries::MultipleImputer> multiple_imputer_;
  int64_t missing_count_ = 0;
  OccurrenceCounter low_ess_rows_, unfilled_cells_;
};

}  // namespace
}  // namespace dgm::api

namespace dgm {

std::unique_ptr<Table> FittedModel::impute(const DataSource& data, const ImputeOptions& options) const {
  api::Imputer imputer(model_,
                       options.draw ? Generator(api::make_sampling_generator(options.seed)) : std::nullopt);
  std::unique_ptr<Table> result =
      api::rewrite_table(*model_, data, options.out, options.read_options, logger_,
                         std::bind_front(&api::Imputer::compute_fills, &imputer));
  imputer.log_summary(logger_);
  return result;
}

}  // namespace dgm
