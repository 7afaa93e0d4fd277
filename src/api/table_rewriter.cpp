#include "api/table_rewriter.h"

#include "api/row_diagnostics.h"
#include "api/table_input.h"

namespace dgm::api {

std::unique_ptr<Table> rewrite_table(const TableModel& model, const DataSource& data,
                                     const std::optional<std::string>& out, const ReadOptions& read_options,
                                     const Logger& logger, const CellRewriter& rewrite) {
  RowDiagnostics diagnostics(logger);
  std::optional<Selection> selection;
  std::optional<ColumnCopier> copier;
  std::optional<TableWriter> writer;
  const auto rewrite_chunk = [&](const Table& table) {
    const std::vector<int> columns(std::from_range,
                                   std::views::iota(0, static_cast<int>(table.names().size())));
    if (!writer) {
      selection = Selection::match(table, model);
      copier.emplace(out, table, selection->find_column_specs(columns));
      writer.emplace(out, table.header(), table.rows());
    }
    const TableRows rows(table, *selection);
    diagnostics.add_rows(rows);
    std::vector<torch::Tensor> fills(columns.size());
    for (const auto& [column, cells] : std::views::zip(selection->get_all_columns(), rewrite(rows).unbind(1)))
      fills[column] = cells;
    std::vector<Cells> blocks;
    for (const int column : columns) blocks.push_back(copier->copy(table, column, fills[column]));
    writer->write(std::move(blocks));
  };
  for_each_chunk(data, add_stored_missing_values(read_options, model.schema()), {}, logger, rewrite_chunk);
  std::unique_ptr<Table> result = writer.value().commit();
  diagnostics.warn_about_empty_rows();
  return result;
}

}  // namespace dgm::api
