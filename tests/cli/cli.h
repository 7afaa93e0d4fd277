#pragma once

#include <nlohmann/json.hpp>

#include "dgm/tables/table.h"
#include "support/support.h"

namespace dgm::test {

/// Fixture that runs the dgm binary in the test's temporary directory.
class CliTest : public Fixture {
 protected:
  using Result = ShellResult;

  /// Runs the shell `command`, in which `dgm` invokes the binary under test.
  Result run_script(const std::string& command) const {
    return run_shell(fmt::format("dgm() {{ '{}' \"$@\"; }}\n{}", DGM_BINARY, command));
  }

  /// Runs dgm with `arguments` and expects exit status 0.
  Result run_cli(const std::string& arguments) const {
    Result result = run_script("dgm " + arguments);
    EXPECT_EQ(result.status, 0) << arguments << "\n" << result.err;
    return result;
  }

  nlohmann::json run_cli_json(const std::string& arguments) const {
    return nlohmann::json::parse(run_cli(arguments + " --json").out);
  }

  /// Expects the exit `status`, empty stdout, and one line on stderr that contains all of `substrings`.
  void expect_failure(const std::string& arguments, int status,
                      const std::vector<std::string>& substrings) const {
    const Result result = run_script("dgm " + arguments);
    EXPECT_EQ(result.status, status) << arguments;
    EXPECT_EQ(result.out, "") << arguments;
    EXPECT_EQ(std::ranges::count(result.err, '\n'), 1) << result.err;
    EXPECT_TRUE(contains_all(result.err, substrings)) << arguments;
  }

  Tensor read_columns(const std::string& file, const std::vector<std::string>& names) const {
    const auto table = read_table(get_path(file));
    std::vector<int> indices;
    indices.reserve(names.size());
    for (const std::string& name : names) indices.push_back(table->find(name).value());
    return table->read_numbers(indices);
  }

  /// Writes data.csv with 300 rows of id (text), c = ±1, a ~ N(3c, 0.25) and "b b" ~ N(100, 25).
  void write_data() const {
    std::string text = "id,c,a,b b\n";
    for (int i = 0; i < 300; ++i) {
      const Tensor z = torch::randn(2);
      const int c = i % 2 * 2 - 1;
      text += fmt::format("r{},{},{},{}\n", i, c, 3 * c + 0.5 * to_double(z[0]), 100 + 5 * to_double(z[1]));
    }
    write_file("data.csv", text);
  }
};

}  // namespace dgm::test
