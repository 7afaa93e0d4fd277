#pragma once

#include <map>

#include "dgm/tables/table.h"

namespace dgm::python {

/// Returns `result` with some columns converted to the Arrow types of `example`, whose first row is null.
/// `sources` maps the name of each to that of a column of both `schema` and `example`.
std::unique_ptr<Table> restore_column_types(const Table& result, const Schema& schema, const Table& example,
                                            const std::map<std::string, std::string>& sources);

}  // namespace dgm::python
