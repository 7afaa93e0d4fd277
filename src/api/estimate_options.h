#pragma once

#include <map>

#include "api/query_cases.h"
#include "core/checks.h"

namespace dgm::api {

inline std::map<std::string, montecarlo::Draws> get_draw_methods() {
  using montecarlo::Draws;
  return {{"independent", Draws::kIndependent}, {"antithetic", Draws::kAntithetic}, {"sobol", Draws::kSobol}};
}

/// Converts the flags of `expect`. With a `tolerance`, `count` is the maximum number of draws.
inline montecarlo::Options make_estimate_options(std::optional<int64_t> count,
                                                 std::optional<double> tolerance,
                                                 std::optional<montecarlo::Draws> draws,
                                                 std::optional<uint64_t> seed) {
  constexpr int64_t kMaxSamples = 1'000'000'000'000;
  montecarlo::Options options{.tolerance = tolerance, .generator = make_sampling_generator(seed)};
  options.draws = draws.value_or(options.draws);
  if (tolerance) check_positive("--tolerance", *tolerance);
  if (count) {
    check_between("-n", *count, 2, kMaxSamples);
    (tolerance ? options.max_samples : options.samples) = *count;
  }
  return options;
}

}  // namespace dgm::api
