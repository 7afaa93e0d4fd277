#pragma once

#include "dgm/dgm.h"

namespace dgm::benchmarks {

/// A benchmark model and its problem sizes. `name` is an element of `get_workload_names()`, or
/// MODEL:FEATURES[:CONTEXT][:KEY=VALUE]..., where MODEL may be a .dgm file. KEY is a model option, or `batch`
/// (rows per step), `rows` (rows to score and sample), `em` (rows per EM iteration) or `categories` (the
/// category count of every fourth feature).
struct Workload {
  explicit Workload(const std::string& name);

  Dataset generate_rows(int64_t count) const;

  /// Returns the multiply-add count per row: of the networks' unmasked weights or, for a mixture, of
  /// whitening for each component.
  double count_multiply_adds() const;

  std::shared_ptr<Model> model;
  int64_t batch = 0, rows = 0, em_rows = 0;
};

std::vector<std::string> get_workload_names();

}  // namespace dgm::benchmarks
