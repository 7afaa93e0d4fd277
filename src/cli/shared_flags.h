// Flags shared by several commands, and their conversion to library options.
#pragma once

#include "cli/arguments.h"
#include "dgm/api/fitted_model.h"

namespace dgm::cli {

Flags make_input_flags();
ReadOptions parse_read_options(const Arguments& arguments);

Flag make_keep_flag();
/// Parses --out, --keep and the input format flags. Throws if the output cannot be written.
RowOptions parse_row_options(const Arguments& arguments, bool allows_images = false);

Flag make_intervention_flag();
Flags make_query_flags();
QueryValues parse_query(const Arguments& arguments);

Flag make_weight_flag();
EvaluateOptions parse_evaluate_options(const Arguments& arguments);

std::optional<uint64_t> parse_seed(const Arguments& arguments);

}  // namespace dgm::cli
