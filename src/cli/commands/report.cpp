#include "api/report/report_json.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/outputs.h"
#include "cli/runtime.h"
#include "io/output_file.h"

namespace dgm::cli {
namespace {

void run_report(const Arguments& arguments) {
  const std::string path = parse_required_output_path(arguments, "the page", {".html", ".htm"});
  OutputFile::check_writable(path);
  const Runtime runtime(arguments);
  const ReportOptions options{.model_name = std::filesystem::path(arguments.operands().front()).filename(),
                              .map = arguments.get_list("map"),
                              .seed = parse_seed(arguments).value_or(0),
                              .evaluation = parse_evaluate_options(arguments),
                              .test = arguments.get_string("test"),
                              .synthetic = arguments.get_string("synthetic")};
  const Report report = runtime.load_model(arguments).make_report(arguments.operands()[1], options);
  OutputFile file(path);
  file.write(report.page);
  file.commit();
  if (arguments.has("json")) fmt::print("{}\n", api::format_report_json(report));
  runtime.print_note("wrote " + path);
}

}  // namespace

Command make_report_command() {
  const Flags flags = {
      {"out", "FILE.html", "the page to write"},
      {"map", "A,B", "the two columns of the density map (default: the most dependent)"},
      {"test", "FILE", "real rows that were not trained on, to measure disclosure against",
       /*is_input=*/true},
      {"synthetic", "FILE", "the synthetic rows to assess (default: new samples)", /*is_input=*/true},
      make_json_flag(),
      make_weight_flag(),
      make_samples_flag()};
  return {"report",
          {"MODEL", "DATA"},
          "a page of charts that compare the model and its samples with a table",
          flags + make_runtime_flags() + make_input_flags(),
          run_report};
}

}  // namespace dgm::cli
