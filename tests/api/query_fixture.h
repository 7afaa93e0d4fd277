#pragma once

#include "cli/cli.h"
#include "core/tensors.h"
#include "dgm/api/fit.h"

namespace dgm::test {

/// Fixture for the queries of a FittedModel, which records its warnings.
class QueryFixture : public CliTest {
 protected:
  using Names = std::vector<std::string>;

  FittedModel fit_rows(const Names& names, const Tensor& rows, FitOptions options) {
    options.logger.on_warning = [this](const std::string& text) { warnings += text + "\n"; };
    return fit(make_table(names, rows), std::move(options));
  }
  FittedModel fit_gaussian(const Names& names, const Tensor& rows) {
    return fit_rows(names, rows, {.model = "gmm", .settings = {{"components", "1"}}});
  }

  static Tensor get_column(const Table& table, const std::string& name) {
    return table.read_numbers({table.find(name).value()}).squeeze(1);
  }
  static double get_fraction(const Tensor& mask) { return to_double(mask.to(torch::kDouble).mean()); }

  /// Returns rows of a ~ N(0, 1), b = a + N(0, 0.25) and c = a - b + N(10, 0.04).
  static Tensor sample_chain(int64_t row_count) {
    const Tensor z = torch::randn({3, row_count}, torch::kDouble);
    return torch::stack({z[0], z[0] + 0.5 * z[1], 10 - 0.5 * z[1] + 0.2 * z[2]}, 1);
  }

  const Names chain_names = {"a", "b", "c"};
  std::string warnings;
};

}  // namespace dgm::test
