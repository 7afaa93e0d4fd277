#include <c10/util/Exception.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "core/checks.h"
#include "io/output_file.h"

namespace dgm::cli {
namespace {

std::string format_overview(const std::vector<Command>& commands) {
  std::string text =
      "dgm learns a probability model of a table, for synthetic data, imputation, prediction and "
      "outliers.\n\n";
  for (const Command& command : commands)
    text += fmt::format("  {:<30} {}\n", command.format_usage(), command.summary);
  return text +
         "\n'dgm COMMAND --help' lists a command's options. Try: dgm train demo:moons --out moons.dgm\n";
}

void dispatch_command(std::span<const char* const> tokens) {
  const std::vector<Command> commands = {
      make_train_command(),   make_eval_command(),           make_score_command(),  make_sample_command(),
      make_expect_command(),  make_encode_command(),         make_decode_command(), make_impute_command(),
      make_predict_command(), make_counterfactual_command(), make_report_command(), make_export_command(),
      make_info_command(),    make_models_command()};
  if (tokens.empty()) fail<UsageError>("a command is required\n\n{}", format_overview(commands));
  const auto is_help_flag = [](std::string_view token) { return token == "--help" || token == "-h"; };
  const bool starts_with_help = is_help_flag(tokens[0]) || tokens[0] == std::string_view("help");
  const std::string_view name = starts_with_help && tokens.size() > 1 ? tokens[1] : tokens[0];
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (name == "--version") {
    fmt::print("dgm {}\n", DGM_VERSION);
  } else if (starts_with_help && tokens.size() == 1) {
    fmt::print("{}", format_overview(commands));
  } else if (command == commands.end()) {
    fail_unknown("command", name,
                 std::ranges::to<std::vector>(std::views::transform(commands, &Command::name)));
  } else if (starts_with_help || std::ranges::any_of(tokens, is_help_flag)) {
    fmt::print("{}", command->format_help());
  } else if (command->is_distributed) {
    if (join_cluster()) command->run(Arguments(*command, tokens));
  } else {
    const Arguments arguments(*command, tokens);
    const std::string out = arguments.get_string("out").value_or("-");
    if (should_run_command(out == "-" || find_named_descriptor(out) == STDOUT_FILENO))
      command->run(arguments);
  }
  if (std::fflush(stdout) != 0)
    fail("cannot write to standard output: {}", std::generic_category().message(errno));
}

int run_command_line(std::span<const char* const> tokens) {
  try {
    dispatch_command(tokens);
    return 0;
  } catch (const UsageError& error) {
    return report_failure(error.what(), 2);
  } catch (const c10::Error& error) {
    return report_failure(error.what_without_backtrace(), 1);
  } catch (const std::bad_alloc&) {
    return report_failure("out of memory", 1);
  } catch (const std::exception& error) {
    return report_failure(error.what(), 1);
  }
}

}  // namespace
}  // namespace dgm::cli

int main(int argc, char** argv) {
  // Keep freed memory in the heap: each step reallocates the same buffers, which the kernel would zero again.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  std::signal(SIGXFSZ, SIG_IGN);  // exceeding the file size limit becomes a write error
  const int status = dgm::cli::run_command_line({argv + 1, argv + argc});
  // Skip static destructors: LibTorch takes about 0.1 s to unregister its operators.
  std::fflush(nullptr);
  std::_Exit(status);
}
