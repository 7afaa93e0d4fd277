#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_predict(const Arguments& arguments) {
  const std::optional<std::string> target = arguments.get_string("target");
  if (!target) fail<UsageError>("--target is missing: specify the column to predict");
  PredictOptions options{parse_row_options(arguments)};
  if (arguments.has("quantiles")) options.quantiles.clear();
  for (const std::string& level : arguments.get_list("quantiles"))
    options.quantiles.push_back(parse_real("--quantiles", level));
  Runtime(arguments).load_model(arguments).predict(arguments.operands()[1], *target, options);
}

}  // namespace

Command make_predict_command() {
  const Flags flags = {{"target", "COL", "the column to predict; DATA need not have it"},
                       {"quantiles", "A,B",
                        fmt::format("the quantile levels of a numeric target (default {})",
                                    fmt::join(PredictOptions().quantiles, ","))},
                       make_table_output_flag(),
                       make_keep_flag()};
  return {"predict",
          {"MODEL", "DATA"},
          "one column's distribution, given the rest of each row",
          flags + make_runtime_flags() + make_input_flags(),
          run_predict};
}

}  // namespace dgm::cli
