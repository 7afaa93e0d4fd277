#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_encode(const Arguments& arguments) {
  const RowOptions options = parse_row_options(arguments);
  Runtime(arguments).load_model(arguments).encode(arguments.operands()[1], options);
}

}  // namespace

Command make_encode_command() {
  return {"encode",
          {"MODEL", "DATA"},
          "each row's latent coordinates, or its components' probabilities",
          Flags{make_table_output_flag(), make_keep_flag()} + make_runtime_flags() + make_input_flags(),
          run_encode};
}

}  // namespace dgm::cli
