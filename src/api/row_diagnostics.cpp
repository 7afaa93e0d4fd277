#include "api/row_diagnostics.h"

#include "core/checks.h"
#include "core/text.h"

namespace dgm::api {

void warn_about_low_sample_size(std::string_view subject, const OccurrenceCounter& rows, double threshold,
                                const Logger& logger) {
  if (rows.count > 0)
    logger.warn(fmt::format("{} is unreliable in {}, where the effective sample size is below {} (first: {})",
                            subject, format_count(rows.count, "row"), threshold, rows.first_location));
}

void RowDiagnostics::add_rows(const TableRows& rows) {
  source = rows.table.source();
  row_count += rows.table.rows();
  empty_row_count += rows.table.empty_row_count();
  incomplete.add(rows.incomplete_count, [&] { return rows.describe_first_missing_value(); });
}

void RowDiagnostics::add_impossible_rows(const TableRows& rows, const TableModel& model) {
  const auto is_unbounded_real = [](const Column& column) {
    return column.type == ColumnType::kReal && !column.is_bounded();
  };
  if (std::ranges::all_of(rows.selection.column_specs, is_unbounded_real)) return;
  const torch::Tensor cells = rows.map_complete_rows([&](const Dataset& chunk) {
    return model.find_impossible_cells(chunk.x, chunk.context);
  }) == 1;
  impossible.add(cells.any(1).sum().item<int64_t>(),
                 [&] { return rows.describe_first_impossible(cells, model.schema().columns()); });
}

bool RowDiagnostics::add_failed_rows(const TableRows& rows, const torch::Tensor& result) {
  if (result.select(1, 0).sum().isfinite().item<bool>()) return false;
  const torch::Tensor cells = rows.complete.unsqueeze(1) & ~result.slice(1, 0, 1).isfinite();
  const auto count = cells.sum().item<int64_t>();
  failed.add(count, [&] { return rows.table.format_location(find_first_true(cells).first); });
  return count > 0;
}

torch::Tensor RowDiagnostics::add_scores(const TableRows& rows, RowScorer& scorer, BatchExecutor* executor) {
  torch::Tensor scores = rows.map_complete_rows(
      [&](const Dataset& chunk) { return scorer.score_rows(chunk.x, chunk.context); }, executor);
  add_rows(rows);
  if (add_failed_rows(rows, scores)) add_impossible_rows(rows, scorer.model());
  return scores;
}

std::string RowDiagnostics::describe_incomplete_rows() const {
  return fmt::format("{} with missing values (first: {})", format_count(incomplete.count, "row"),
                     incomplete.first_location);
}

std::string RowDiagnostics::describe_impossible_rows() const {
  return fmt::format("zero probability (log_prob -inf) for {} (first: {})",
                     format_count(impossible.count, "row"), impossible.first_location);
}

void RowDiagnostics::warn_about_skipped_rows() const {
  if (incomplete.count == row_count) fail("no row is complete: {}", describe_incomplete_rows());
  if (incomplete.count > 0) logger->warn("skipped " + describe_incomplete_rows());
}

void RowDiagnostics::warn_about_failures() const {
  if (impossible.count > 0) return logger->warn(describe_impossible_rows());
  if (failed.count > 0)
    logger->warn(fmt::format("no finite result for {} far outside the training distribution (first: {})",
                             format_count(failed.count, "row"), failed.first_location));
}

void RowDiagnostics::warn_about_empty_rows() const {
  if (empty_row_count > 0)
    logger->warn(fmt::format("skipped {} in {}, so output row numbers differ from input row numbers",
                             format_count(empty_row_count, "empty row"), source));
}

}  // namespace dgm::api
