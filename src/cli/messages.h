#pragma once

// Output formatting shared by several commands.

#include <nlohmann/json.hpp>

#include "cli/arguments.h"
#include "dgm/columns/table_model.h"

namespace dgm::cli {

Flag make_json_flag();

/// Prints `message` to stderr on rank 0, even with --quiet.
void warn(const std::string& message);

/// Returns the label of `column`: "mass", "[species=Gentoo]" for a `category`, or "logit(share)" if bounded.
std::string format_node_name(const Column& column, int64_t category);

nlohmann::ordered_json option_to_json(const Option& option);

/// Describes how the log-density of the inexact `model` is estimated.
std::string describe_estimator(const TableModel& model);

}  // namespace dgm::cli
