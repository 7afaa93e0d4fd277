// Parses the column names, values and ranges of a query. Errors are UsageErrors that name `flag` or
// `option_name`.
#pragma once

#include "dgm/api/fitted_model.h"

namespace dgm::api {

/// Returns the index of `name` in `columns`.
int64_t find_model_column(std::string_view flag, const std::string& name, const std::vector<Column>& columns);

/// Parses `text` as a value of `column`.
double parse_column_value(const Column& column, const std::string& text, const std::string& option_name);

/// Parses the values in `texts`, and returns them keyed by index into `columns`.
std::map<int64_t, double> parse_column_values(const std::map<std::string, std::string>& texts,
                                              std::string_view flag, const std::vector<Column>& columns);

/// Parses `query`, and returns it keyed by index into `columns`.
Query parse_query_values(const QueryValues& query, const std::vector<Column>& columns);

}  // namespace dgm::api
