#include <cmath>
#include <nlohmann/json.hpp>

#include "api/estimate_options.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/runtime.h"

namespace dgm::cli {
namespace {

using montecarlo::Estimate;

void print_estimate(const Estimate& estimate, bool as_json, bool is_weighted) {
  if (as_json) {
    nlohmann::ordered_json result = {{"estimate", estimate.value},
                                     {"std_error", estimate.std_error},
                                     {"samples", estimate.samples},
                                     {"effective_samples", estimate.effective_samples},
                                     {"converged", estimate.converged}};
    if (estimate.pareto_k) result["pareto_k"] = *estimate.pareto_k;
    fmt::print("{}\n", result.dump());
    return;
  }
  // Print the estimate to the second significant digit of the standard error.
  const double digits =
      std::floor(std::log10(std::abs(estimate.value))) - std::floor(std::log10(estimate.std_error)) + 2;
  const std::string sample_size_note =
      is_weighted ? fmt::format(", with an effective sample size of {:.0f}", estimate.effective_samples) : "";
  fmt::print("{:.{}g} ± {:.2g}, from {} draws{}\n", estimate.value,
             static_cast<int>(std::fmin(std::fmax(digits, 4), 17)), estimate.std_error, estimate.samples,
             sample_size_note);
}

void run_expect(const Arguments& arguments) {
  const montecarlo::Options options = api::make_estimate_options(
      arguments.get_integer("n"), arguments.get_real("tolerance"),
      parse_choice(arguments, "draws", api::get_draw_methods()), parse_seed(arguments));
  const Expectation result = Runtime(arguments).load_model(arguments).expect(arguments.operands()[1],
                                                                             parse_query(arguments), options);
  print_estimate(result, arguments.has("json"), result.is_weighted);
}

}  // namespace

Command make_expect_command() {
  const Flags flags = {{"n", "N",
                        fmt::format("number of draws (default {}); with --tolerance, the maximum",
                                    montecarlo::Options().samples)},
                       {"tolerance", "T", "draw until the standard error is at most T"},
                       {"draws", "KIND", "independent (the default), antithetic or sobol"},
                       make_json_flag()};
  return {"expect",
          {"MODEL", "EXPRESSION"},
          "the mean of an expression over the columns, such as 'x0 > 1'",
          flags + make_query_flags() + make_runtime_flags(),
          run_expect};
}

}  // namespace dgm::cli
