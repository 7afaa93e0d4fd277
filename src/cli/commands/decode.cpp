#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_decode(const Arguments& arguments) {
  const RowOptions options = parse_row_options(arguments, /*allows_images=*/true);
  Runtime(arguments).load_model(arguments).decode(arguments.operands()[1], options);
}

}  // namespace

Command make_decode_command() {
  return {"decode",
          {"MODEL", "LATENTS"},
          "the rows decoded from latent coordinates",
          Flags{make_table_output_flag(), make_keep_flag()} + make_runtime_flags() + make_input_flags(),
          run_decode};
}

}  // namespace dgm::cli
