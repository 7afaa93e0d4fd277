#include "support/support.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <torch/utils.h>

#include <cstdlib>
#include <fstream>
#include <random>

namespace dgm::test {

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return testing::AssertionFailure() << "expected shape " << expected.sizes() << ", got " << actual.sizes();
  }
  const Tensor actual_values = actual.detach().to(torch::kCPU, torch::kDouble).flatten();
  const Tensor expected_values = expected.detach().to(torch::kCPU, torch::kDouble).flatten();
  if (actual_values.allclose(expected_values, tolerance, tolerance)) return testing::AssertionSuccess();
  const auto worst_index =
      ((actual_values - expected_values).abs() / (1 + expected_values.abs())).argmax().item<int64_t>();
  return testing::AssertionFailure() << fmt::format("element {}: got {}, expected {}", worst_index,
                                                    to_double(actual_values[worst_index]),
                                                    to_double(expected_values[worst_index]));
}

testing::AssertionResult contains_all(const std::string& text, const std::vector<std::string>& substrings) {
  for (const std::string& substring : substrings) {
    if (!text.contains(substring))
      return testing::AssertionFailure() << "substring \"" << substring << "\" not found in: " << text;
  }
  return testing::AssertionSuccess();
}

Tensor make_matrix(const std::vector<std::vector<double>>& rows) {
  std::vector<Tensor> tensors;
  tensors.reserve(rows.size());
  for (const auto& row : rows) tensors.push_back(torch::tensor(row, torch::kDouble));
  return torch::stack(tensors);
}

void randomize_parameters(torch::nn::Module& module, double noise_scale) {
  const torch::NoGradGuard no_grad;
  for (Tensor& parameter : module.parameters()) {
    const double fan_in = parameter.dim() > 1 ? static_cast<double>(parameter.size(-1)) : 1;
    parameter.add_(torch::randn(parameter.sizes()).to(parameter.options()),
                   noise_scale / std::sqrt(std::max(fan_in, 1.0)));
  }
}

Schema make_real_schema(int64_t feature_count, int64_t context_count) {
  Schema schema;
  for (int64_t i = 0; i < feature_count; ++i) schema.features.push_back({fmt::format("x{}", i)});
  for (int64_t i = 0; i < context_count; ++i) schema.context.push_back({fmt::format("c{}", i)});
  return schema;
}

Fixture::Fixture()
    : temp_directory_(std::filesystem::temp_directory_path() /
                      fmt::format("dgm-test-{:x}", std::random_device()())) {
  torch::manual_seed(0);
  std::filesystem::create_directory(temp_directory_);
}

Fixture::~Fixture() {
  std::error_code ignored;
  std::filesystem::remove_all(temp_directory_, ignored);
}

std::string Fixture::write_file(const std::string& name, std::string_view content) const {
  std::ofstream(get_path(name), std::ios::binary) << content;
  return get_path(name);
}

std::string Fixture::read_file(const std::string& name) const {
  std::ostringstream content;
  content << std::ifstream(get_path(name), std::ios::binary).rdbuf();
  return content.str();
}

ShellResult Fixture::run_shell(const std::string& command) const {
  const std::string shell_command = fmt::format("cd '{}' && {{ {}\n}} >.out 2>.err", get_path(""), command);
  const int status =
      std::system(shell_command.c_str());  // NOLINT(bugprone-command-processor): trusted test input
  ShellResult result{WEXITSTATUS(status), read_file(".out"), read_file(".err")};
  for (const char* file : {".out", ".err"}) std::filesystem::remove(get_path(file));
  return result;
}

std::vector<std::string> Fixture::list_files() const {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(temp_directory_))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace dgm::test
