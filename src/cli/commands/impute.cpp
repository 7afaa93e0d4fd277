#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_impute(const Arguments& arguments) {
  const ImputeOptions options{.out = parse_table_output_path(arguments),
                              .draw = arguments.has("draw"),
                              .seed = parse_seed(arguments),
                              .read_options = parse_read_options(arguments)};
  Runtime(arguments).load_model(arguments).impute(arguments.operands()[1], options);
}

}  // namespace

Command make_impute_command() {
  const Flags flags = {
      make_table_output_flag(),
      {"draw", "", "impute a random draw instead of the mean; repeat it for multiple imputation"}};
  return {"impute",
          {"MODEL", "DATA"},
          "the input table, with its missing values imputed",
          flags + make_runtime_flags() + make_input_flags(),
          run_impute};
}

}  // namespace dgm::cli
