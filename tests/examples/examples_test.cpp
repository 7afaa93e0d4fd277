#include <sstream>

#include "examples/build.h"
#include "support/support.h"

namespace dgm::test {
namespace {

class ExamplesTest : public Fixture {
 protected:
  testing::AssertionResult run_command(const std::string& command) const {
    const ShellResult result = run_shell(command);
    if (result.status == 0) return testing::AssertionSuccess();
    return testing::AssertionFailure() << command << "\n" << result.out << result.err;
  }

  static std::string make_install_command(const std::string& prefix) {
    return fmt::format(DGM_CMAKE " --install '" DGM_BUILD_DIR "' --prefix '{}'", prefix);
  }

  static std::string make_configure_command(const std::string& source_directory,
                                            const std::string& build_directory, const std::string& prefixes) {
    return fmt::format(DGM_CMAKE " -S '{}' -B '{}' -DCMAKE_PREFIX_PATH='{}' {}", source_directory,
                       build_directory, prefixes, DGM_TOOLCHAIN_FLAGS);
  }

  void write_project(const std::string& commands) const {
    write_file("CMakeLists.txt", "cmake_minimum_required(VERSION 4.4)\nproject(app CXX)\n" + commands);
  }
};

TEST_F(ExamplesTest, ExamplesBuildAndPassAgainstInstalledPackage) {
  // These directories persist between runs, so that the build is incremental.
  const std::string prefix = DGM_BUILD_DIR "/tests/examples/installed";
  const std::string build_directory = DGM_BUILD_DIR "/tests/examples/built";
  ASSERT_TRUE(run_command(fmt::format("rm -rf '{}' && {}", prefix, make_install_command(prefix))));
  ASSERT_TRUE(run_command(
      make_configure_command(DGM_SOURCE_DIR "/examples", build_directory, prefix + ";" DGM_PREFIX_PATH)));
  ASSERT_TRUE(run_command(fmt::format(DGM_CMAKE " --build '{}'", build_directory)));
  EXPECT_TRUE(run_command(
      fmt::format(DGM_CTEST " --test-dir '{}' --output-on-failure --no-tests=error", build_directory)));
}

TEST_F(ExamplesTest, PackageRequiresOnlyComponentDependencies) {
  ASSERT_TRUE(run_command(make_install_command("dgm")));
  std::string command = make_configure_command(".", "build", get_path("dgm") + ";" DGM_PREFIX_PATH);
  for (const char* package : {"Arrow", "PNG", "hwy", "nlohmann_json"}) {
    command += fmt::format(" -DCMAKE_DISABLE_FIND_PACKAGE_{}=ON", package);
  }
  write_project("find_package(dgm 0.3  REQUIRED OPTIONAL_COMPONENTS tables)");
  EXPECT_TRUE(run_command(command));
  write_project("find_package(dgm REQUIRED COMPONENTS chairs)");
  EXPECT_TRUE(contains_all(run_shell(command).err, {"no component 'chairs'"}));
}

#ifdef DGM_TEST_ARCHIVE
TEST_F(ExamplesTest, ArchiveIsSelfContained) {
  ASSERT_TRUE(run_command(make_install_command("first") + " && " + make_install_command("first") +
                          " --component bundle && mv first dgm"));
  ASSERT_TRUE(run_command("dgm/bin/dgm train demo:moons --model gmm --set components=4 --out moons.dgm"));

  for (const char* package : {"libtorch", "libarrow", "libhwy", "libstdcxx", "muparser", "nlohmann_json"})
    EXPECT_TRUE(run_command(fmt::format("grep -rqi copyright dgm/share/doc/dgm/licenses/{}", package)));

  write_project(R"(find_package(dgm REQUIRED COMPONENTS tables)
                   add_executable(app app.cpp)
                   target_link_libraries(app PRIVATE dgm::tables))");
  write_file("app.cpp", R"(#include <dgm/io/model_file.h>
                      #include <dgm/tables/table.h>
                      int main() {
                        const torch::Tensor x = dgm::read_table("demo:moons")->read_numbers({0, 1});
                        return dgm::load("moons.dgm")->log_prob(x).isfinite().all().item<bool>() ? 0 : 1;
                      })");
  ASSERT_TRUE(run_command(make_configure_command(".", "build", get_path("dgm")) +
                          " && " DGM_CMAKE " --build build && build/app"));

  // Each line is "name => file". Every non-system library must be loaded from the archive.
  std::istringstream ldd_output(
      run_shell("ldd dgm/bin/dgm build/app | grep '=>' | grep -vE '=> /(usr/)?lib'").out);
  for (std::string line; std::getline(ldd_output, line);) EXPECT_TRUE(contains_all(line, {get_path("dgm")}));
}
#endif

}  // namespace
}  // namespace dgm::test
