#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_eval(const Arguments& arguments) {
  const FittedModel model = Runtime(arguments).load_model(arguments);
  const TableModel& module = *model.get_module();
  const Evaluation result = model.evaluate(arguments.operands()[1], parse_evaluate_options(arguments));
  if (arguments.has("json")) {
    const nlohmann::ordered_json json = {{"log_prob", result.log_prob},
                                         {"std_error", result.std_error},
                                         {"rows", result.row_count},
                                         {"skipped_rows", result.skipped_row_count},
                                         {"exact", module.is_exact()}};
    fmt::print("{}\n", json.dump());
    return;
  }
  fmt::print("log_prob {:.4f}{} nats per row, over {}{}\n", result.log_prob,
             std::isfinite(result.std_error) ? fmt::format(" ± {:.4f}", result.std_error) : "",
             format_count(result.row_count, "row"),
             result.weight.empty() ? "" : fmt::format(" weighted by '{}'", result.weight));
  if (!module.is_exact()) fmt::print("this is {}\n", describe_estimator(module));
}

}  // namespace

Command make_eval_command() {
  return {"eval",
          {"MODEL", "DATA"},
          "the mean log-density, and its standard error",
          Flags{make_json_flag(), make_weight_flag(), make_samples_flag()} + make_runtime_flags() +
              make_input_flags(),
          run_eval};
}

}  // namespace dgm::cli
