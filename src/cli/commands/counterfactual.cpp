#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_counterfactual(const Arguments& arguments) {
  const CounterfactualOptions options{parse_table_output_path(arguments), parse_seed(arguments),
                                      parse_read_options(arguments)};
  Runtime(arguments).load_model(arguments).compute_counterfactuals(arguments.operands()[1],
                                                                   arguments.get_pairs("do"), options);
}

}  // namespace

Command make_counterfactual_command() {
  return {
      "counterfactual",
      {"MODEL", "DATA"},
      "each row as it would have been under an intervention",
      Flags{make_intervention_flag(), make_table_output_flag()} + make_runtime_flags() + make_input_flags(),
      run_counterfactual};
}

}  // namespace dgm::cli
