#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>

#include "dgm/dgm.h"

namespace dgm::test {

using torch::Tensor;

/// Shared numerical tolerances. Statistical bounds are defined in each test.
constexpr double kTolerance32 = 2e-4;
constexpr double kTolerance64 = 1e-9;
constexpr double kFiniteDifferenceTolerance = 1e-5;
constexpr double kQuadratureTolerance = 1e-3;

inline double get_tolerance(torch::Dtype dtype) {
  return dtype == torch::kDouble ? kTolerance64 : kTolerance32;
}

/// Passes if the shapes are equal and |actual - expected| <= tolerance (1 + |expected|) for every element.
/// Fails on NaN.
testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance);

/// Passes if `function` throws an `Exception` whose message contains all of `substrings`.
template <class Exception = Error>
testing::AssertionResult throws_with_message(const std::function<void()>& function,
                                             const std::vector<std::string>& substrings);

testing::AssertionResult contains_all(const std::string& text, const std::vector<std::string>& substrings);

template <class Exception>
testing::AssertionResult throws_with_message(const std::function<void()>& function,
                                             const std::vector<std::string>& substrings) {
  try {
    function();
  } catch (const Exception& error) {
    return contains_all(error.what(), substrings);
  }
  return testing::AssertionFailure() << "expected an exception, but none was thrown";
}

/// Returns a float64 matrix with the given `rows`.
Tensor make_matrix(const std::vector<std::vector<double>>& rows);

inline double to_double(const Tensor& scalar) { return scalar.item<double>(); }
inline bool is_all_finite(const Tensor& tensor) { return tensor.isfinite().all().item<bool>(); }

/// Adds Gaussian noise to every parameter, including masked weights, so that no layer is the identity.
void randomize_parameters(torch::nn::Module& module, double noise_scale = 0.5);

/// Returns a schema of real columns: features x0, x1, ... and context columns c0, c1, ...
Schema make_real_schema(int64_t feature_count, int64_t context_count = 0);

struct ShellResult {
  int status;
  std::string out, err;
};

/// Seeds LibTorch's global generator, and creates a temporary directory that the destructor removes.
class Fixture : public testing::Test {
 protected:
  Fixture();
  ~Fixture() override;

  std::string get_path(const std::string& name) const { return temp_directory_ / name; }
  std::string write_file(const std::string& name, std::string_view content) const;
  std::string read_file(const std::string& name) const;
  std::vector<std::string> list_files() const;

  /// Runs the shell `command` in the temporary directory.
  ShellResult run_shell(const std::string& command) const;

 private:
  std::filesystem::path temp_directory_;
};

/// Runs each test on the fused backend and on the portable backend.
class BackendFixture : public Fixture, public testing::WithParamInterface<bool> {
 public:
  static std::string get_param_name(const testing::TestParamInfo<bool>& test) {
    return test.param ? "portable" : "fused";
  }

 protected:
  BackendFixture() {
    if (GetParam()) portable_.emplace();
  }

 private:
  std::optional<PortableScope> portable_;
};

}  // namespace dgm::test
