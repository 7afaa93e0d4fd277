#include "column_types.h"

#include "api/table_rows.h"
#include "dgm/tables/column_copier.h"

namespace dgm::python {

std::unique_ptr<Table> restore_column_types(const Table& result, const Schema& schema, const Table& example,
                                            const std::map<std::string, std::string>& sources) {
  const std::vector<Column> columns = schema.columns();
  const NameIndex column_index(get_column_names(columns));
  std::vector<Cells> blocks;
  for (int i = 0; i < std::ssize(result.names()); ++i) {
    const auto source = sources.find(result.names()[i]);
    if (source == sources.end()) {
      blocks.emplace_back(result.get_source_column(i));
      continue;
    }
    const Column& column = columns[column_index.find(source->second).value()];
    api::Selection selection{{i}, {}};
    selection.column_specs = {column};
    blocks.push_back(make_cells_like(example, example.find(source->second).value(), column,
                                     api::TableRows(result, selection).data.x.squeeze(1)));
  }
  TableWriter writer(std::nullopt, result.names(), result.rows());
  writer.write(std::move(blocks));
  return writer.commit();
}

}  // namespace dgm::python
