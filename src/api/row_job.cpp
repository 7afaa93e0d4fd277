#include "api/row_job.h"

#include "api/table_input.h"

namespace dgm::api {

std::unique_ptr<Table> run_row_job(const RowJob& job, const DataSource& data, const RowOptions& options,
                                   BatchExecutor executor, const Logger& logger) {
  RowDiagnostics diagnostics(logger);
  std::optional<Selection> selection;
  std::vector<int> kept_columns;
  std::vector<int> context;
  std::optional<ColumnCopier> copier;
  std::optional<TableWriter> writer;
  ChunkSize chunk_size;
  chunk_size.rows = chunk_size.get_row_count(std::ssize(job.results));
  const auto open_output = [&](const Table& table) {
    selection = job.select(table);
    kept_columns = find_columns(table, "keep", options.keep);
    std::vector<std::string> header;
    for (const int column : kept_columns) header.push_back(table.names()[column]);
    header.append_range(get_column_names(job.results));
    if (job.copies_context) {
      context = selection->context;
      header.append_range(get_column_names(selection->column_specs) |
                          std::views::drop(selection->features.size()));
    }
    std::vector<int> copied_columns = kept_columns;
    copied_columns.append_range(context);
    copier.emplace(options.out, table, selection->find_column_specs(copied_columns));
    writer.emplace(options.out, header, table.rows(), kept_columns.empty() ? job.image : std::nullopt);
  };
  const auto process_chunk = [&](const Table& table) {
    if (!writer) open_output(table);
    const TableRows rows(table, *selection);
    std::vector<Cells> blocks;
    for (const int column : kept_columns) blocks.push_back(copier->copy(table, column));
    const torch::Tensor result = rows.map_complete_rows(job.compute, &executor);
    job.append_results ? job.append_results(result, blocks)
                       : append_cells(job.results, result.slice(1, 0, std::ssize(job.results)), blocks);
    for (const int column : context) blocks.push_back(copier->copy(table, column));
    executor.enqueue_task(writer->prepare_write(std::move(blocks)));

    diagnostics.add_rows(rows);
    const bool has_failed = diagnostics.add_failed_rows(rows, result);
    if (job.inspect) job.inspect(rows, result, has_failed, diagnostics);
  };
  for_each_chunk(data, options.read_options, chunk_size, logger, process_chunk, &executor);
  executor.run_pending_tasks();
  std::unique_ptr<Table> result = writer.value().commit();
  diagnostics.warn_about_empty_rows();
  if (diagnostics.incomplete.count > 0)
    logger.warn("no result for " + diagnostics.describe_incomplete_rows());
  diagnostics.warn_about_failures();
  return result;
}

std::unique_ptr<Table> map_model_rows(const TableModel& model, RowJob job, const DataSource& data,
                                      RowOptions options, const Logger& logger,
                                      bool allows_missing_features) {
  if (!job.select) {
    job.select = [&](const Table& table) {
      Selection selection = Selection::match(table, model);
      selection.allows_missing_features &= allows_missing_features;
      return selection;
    };
  }
  options.read_options = add_stored_missing_values(options.read_options, model.schema());
  return run_row_job(job, data, options, BatchExecutor(model), logger);
}

}  // namespace dgm::api
