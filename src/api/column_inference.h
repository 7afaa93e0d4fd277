#pragma once

// Column types, declared with --type or inferred from the cell text.

#include "dgm/api/logger.h"
#include "dgm/columns/table_model.h"
#include "dgm/tables/table.h"

namespace dgm::api {

/// The labels, time format and declared type of a column, determined before its cells are parsed.
struct InferredColumn {
  Column column;
  bool is_declared = false;
  bool is_declared_real = false;      ///< Declared real, which disables all inference from the values.
  bool is_date = false;               ///< Declared as date.
  std::string exclusion_reason = {};  ///< Non-empty if the column cannot be modelled.
  int64_t subject_count = 0;          ///< For an identifier that recurs, the number of its distinct values.
};

/// Returns the declared `types` by column index. Throws UsageError for an unknown type.
std::map<int, InferredColumn> parse_declared_types(const std::map<std::string, std::string>& types,
                                                   const Table& table);

/// Returns the entry of `declared` for `column`, or else the type inferred from its cells in `table`.
InferredColumn infer_column(const Table& table, int column, const std::map<int, InferredColumn>& declared,
                            const Logger& logger);

/// Sets the exclusion reason of the numeric `inferred` column if it is named like a key, as `customer_id` is,
/// and its integers are as diverse as the labels of an identifier.
void detect_numeric_identifier(const Table& table, int column, InferredColumn& inferred);

}  // namespace dgm::api
