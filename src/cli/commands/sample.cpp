#include "cli/commands.h"
#include "cli/outputs.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

void run_sample(const Arguments& arguments) {
  if (!arguments.has("n") && !arguments.has("given-file"))
    fail<UsageError>("-n is missing: specify the number of samples");
  const int64_t count = arguments.get_integer("n").value_or(1);
  const SampleOptions options{.out = parse_table_output_path(arguments, /*allows_images=*/true),
                              .query = parse_query(arguments),
                              .given_file = arguments.get_string("given-file"),
                              .keep = arguments.get_list("keep"),
                              .with_log_prob = arguments.has("with-log-prob"),
                              .complete = arguments.has("complete"),
                              .seed = parse_seed(arguments),
                              .read_options = parse_read_options(arguments)};
  Runtime(arguments).load_model(arguments).sample(count, options);
}

}  // namespace

Command make_sample_command() {
  const Flags flags = {
      {"n", "N", "number of rows; with --given-file, the number per input row (default 1)"},
      {"out", "FILE",
       "a .csv, .parquet or .npy file, or for images a .png grid (default: CSV on standard output)"},
      {"given-file", "FILE", "a table of values to condition on, one case per row", /*is_input=*/true},
      {"keep", "A,B", "columns of --given-file to copy to each of its samples"},
      {"complete", "", "write every cell, instead of reproducing the patterns of missing values"},
      {"with-log-prob", "", "add each sample's log-density, as computed by score"}};
  return {"sample",
          {"MODEL"},
          "new rows, drawn from the model",
          flags + make_query_flags() + make_runtime_flags() + make_input_flags(),
          run_sample};
}

}  // namespace dgm::cli
