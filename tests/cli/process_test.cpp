// Process-level tests of the binary: shared libraries, threads, output streams and locks.

#include "api/resources.h"
#include "cli/cli.h"

namespace dgm::test {
namespace {

class ProcessTest : public CliTest {
 protected:
  static constexpr const char* kTrainArguments =
      "train demo:moons --model gmm --set components=1 --out m.dgm";
};

TEST_F(ProcessTest, DoesNotLoadLibrariesFromWorkingDirectory) {
  for (const char* name : {"libz.so.1", "libtorch.so", "libarrow.so", "libc.so.6"}) write_file(name, "");
  EXPECT_TRUE(run_cli("--version").out.starts_with("dgm "));
}

TEST_F(ProcessTest, AppendsToRedirectedDescriptor) {
  run_cli(kTrainArguments);
  const std::string sample = run_cli("sample m.dgm -n 1 --seed 0").out;
  for (const char* redirection : {"/dev/stdout >>", "/dev/fd/3 3>>", "/proc/self/fd/2 2>>"}) {
    write_file("job.log", "earlier\n");
    run_cli(fmt::format("sample m.dgm -n 1 --seed 0 --out {}job.log", redirection));
    EXPECT_EQ(read_file("job.log"), "earlier\n" + sample) << redirection;
  }
  write_file("job.log", "earlier\n");
  run_cli(fmt::format("{} --log /dev/stdout >>job.log", kTrainArguments));
  EXPECT_TRUE(read_file("job.log").starts_with("earlier\n{\"model\""));
}

TEST_F(ProcessTest, RejectsMismatchedOutputExtension) {
  run_cli(kTrainArguments);
  expect_failure("export m.dgm --out m.onnx", 2, {"'.onnx'", ".pt"});
  expect_failure("report m.dgm demo:moons --out r.pdf", 2, {"'.pdf'", ".html"});
  EXPECT_EQ(list_files(), std::vector<std::string>{"m.dgm"});
}

TEST_F(ProcessTest, RejectsConcurrentRunWithSameOutput) {
  const Result result = run_script(
      fmt::format("'{}' train demo:moons --model maf --valid-fraction 0 --epochs 1000000 --threads 1 "
                  "--quiet --out m.dgm & "
                  "while kill -0 $! && ! test -s m.dgm.checkpoint; do sleep 0.02; done; dgm {}; "
                  "status=$?; kill -KILL $!; wait; "
                  "exit $status",
                  DGM_BINARY, kTrainArguments));
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains_all(result.err, {"another 'dgm train' is writing m.dgm"}));
  EXPECT_FALSE(std::filesystem::exists(get_path("m.dgm.checkpoint.old")));
  run_cli(kTrainArguments);
  EXPECT_EQ(list_files(), std::vector<std::string>({"m.dgm", "m.dgm.checkpoint.old"}));
}

TEST_F(ProcessTest, DefaultThreadCountMatchesAffinityMask) {
  const std::vector<int> mask = api::get_affinity_mask();
  const auto first_cpu = std::ranges::find(mask, 1) - mask.begin();
  EXPECT_TRUE(contains_all(run_shell(fmt::format("env -u OMP_NUM_THREADS taskset -c {} '{}' {}", first_cpu,
                                                 DGM_BINARY, kTrainArguments))
                               .err,
                           {"with 1 thread\n"}));
  EXPECT_TRUE(contains_all(run_script(fmt::format("OMP_NUM_THREADS=3 dgm {}", kTrainArguments)).err,
                           {"with 3 threads"}));
}

TEST_F(ProcessTest, ReadsMostRestrictiveCgroupLimits) {
  ASSERT_EQ(run_shell("mkdir -p job/step cpu,cpuacct/job memory").status, 0);
  write_file("v2", "0::/job/step\n");
  write_file("job/cpu.max", "250000 100000\n");
  write_file("job/step/cpu.max", "max 100000\n");
  write_file("job/step/memory.max", "4096\n");
  const api::CgroupLimits unified = api::read_cgroup_limits(get_path("v2"), get_path(""));
  EXPECT_EQ(unified.cpu_count, 2.5);
  EXPECT_EQ(unified.memory_bytes, 4096);

  write_file("v1", "4:cpu,cpuacct:/job\n3:memory:/job\n");
  write_file("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  write_file("cpu,cpuacct/job/cpu.cfs_quota_us", "150000\n");
  write_file("cpu,cpuacct/job/cpu.cfs_period_us", "50000\n");
  const api::CgroupLimits legacy = api::read_cgroup_limits(get_path("v1"), get_path(""));
  EXPECT_EQ(legacy.cpu_count, 3);
  EXPECT_EQ(legacy.memory_bytes, INFINITY);
}

TEST_F(ProcessTest, ProgressLinesShowLogProbAndRemainingTime) {
  const Result result = run_cli(
      "train demo:moons --model maf --epochs 1000000 --patience 1000000 --max-seconds 2.5 --out m.dgm");
  EXPECT_TRUE(
      contains_all(result.err, {" s left  epoch ", "  log_prob -", "  valid -", "validation log_prob -"}));
}

TEST_F(ProcessTest, EnsembleMembersHaveDistinctNames) {
  run_cli(
      "train demo:moons --set 'members=maf transforms=1; maf transforms=2; maf transforms=2' --epochs 1 "
      "--out m.dgm");
  std::vector<std::string> names;
  const auto model = load(get_path("m.dgm"));
  for (const LearningCurve& curve : model->as<TableModel>()->history) names.push_back(curve.model);
  EXPECT_EQ(names,
            std::vector<std::string>({"maf transforms=1", "maf transforms=2 #1", "maf transforms=2 #2"}));
}

TEST_F(ProcessTest, ExpressionFunctionsMatchCLibrary) {
  run_cli(kTrainArguments);
  const std::map<std::string, double> cases = {{"rint(2.5)", 2},
                                               {"ceil(log2(2^29))", 29},
                                               {"floor(log10(1000))", 3},
                                               {"asinh(-1e8)", -std::log(2e8)},
                                               {"acosh(1e200)", std::log(2e200)},
                                               {"1e20 * atanh(1e-20)", 1}};
  for (const auto& [expression, expected] : cases)
    EXPECT_NEAR(run_cli_json(fmt::format("expect m.dgm '{}' -n 100", expression))["estimate"], expected, 1e-9)
        << expression;
}

/// Runs functions of scripts/setup.sh with stubs of nvidia-smi and micromamba.
class SetupScriptTest : public Fixture {
 protected:
  ShellResult run_setup(const std::string& driver_version, const std::string& command) const {
    write_file("nvidia-smi", fmt::format("#!/bin/sh\necho {}\n", driver_version));
    write_file("micromamba", "#!/bin/sh\nexit 1\n");
    return run_shell(
        fmt::format("chmod +x nvidia-smi micromamba; PATH=$PWD:$PATH DGM_DEVICE= bash -ec 'source "
                    "{}/scripts/setup.sh; {}'",
                    DGM_SOURCE_DIR, command));
  }
};

TEST_F(SetupScriptTest, OldDriverSelectsCpuBuild) {
  EXPECT_EQ(run_setup("580.65.06", "select_device").out, "cuda\n");
  const ShellResult old_driver = run_setup("550.54.15", "select_device");
  EXPECT_EQ(old_driver.out, "cpu\n");
  EXPECT_TRUE(contains_all(old_driver.err, {"550", "DGM_DEVICE"}));
  EXPECT_EQ(run_setup("550.54.15", "DGM_DEVICE=cuda select_device").out, "cuda\n");
}

TEST_F(SetupScriptTest, FailedInstallationPreservesExistingEnvironment) {
  ASSERT_EQ(run_shell("mkdir env && echo old >env/.spec && echo new >spec.yml").status, 0);
  EXPECT_EQ(run_setup("", "ensure_environment spec.yml env").status, 1);
  EXPECT_EQ(read_file("env/.spec"), "old\n");
}

}  // namespace
}  // namespace dgm::test
