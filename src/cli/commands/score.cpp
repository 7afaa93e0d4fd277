#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_score(const Arguments& arguments) {
  const ScoreOptions options{parse_row_options(arguments), arguments.has("by-column"),
                             arguments.has("p-value"), arguments.has("explain")};
  const Runtime runtime(arguments);
  const FittedModel model = runtime.load_model(arguments);
  model.score(arguments.operands()[1], options);
  if (!model.get_module()->is_exact())
    runtime.print_note("log_prob is " + describe_estimator(*model.get_module()));
}

}  // namespace

Command make_score_command() {
  const Flags flags = {make_table_output_flag(),
                       make_keep_flag(),
                       make_samples_flag(),
                       {"p-value", "", "add the probability that an ordinary row is at least as unusual"},
                       {"explain", "", "add each row's least expected cell, and its expected value"},
                       {"by-column", "", "add each column's term, given its parents"}};
  return {"score",
          {"MODEL", "DATA"},
          "each row's log-density, and whether it is an outlier",
          flags + make_runtime_flags() + make_input_flags(),
          run_score};
}

}  // namespace dgm::cli
