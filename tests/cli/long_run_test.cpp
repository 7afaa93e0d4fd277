#include "cli/cli.h"
#include "core/tensors.h"

namespace dgm::test {
namespace {

class LongCommandTest : public CliTest {
 protected:
  static constexpr const char* kTrainArguments =
      "train demo:moons --model maf --set hidden=8 --valid-fraction 0 --threads 1 ";

  /// Starts a training run of 1,000,000 epochs, and sends it `signal` once `file` is non-empty.
  Result train_until_signal(const std::string& signal, const std::string& file) const {
    return run_script(
        fmt::format("'{}' {} --epochs 1000000 --out m.dgm --log log.jsonl --resume & "
                    "while kill -0 $! && ! test -s {}; do sleep 0.02; done; kill -{} $!; wait $!",
                    DGM_BINARY, kTrainArguments, file, signal));
  }
};

TEST_F(LongCommandTest, SignalSavesModelAndRunResumes) {
  EXPECT_EQ(train_until_signal("KILL", "m.dgm.checkpoint").status, 137);
  EXPECT_FALSE(std::filesystem::exists(get_path("m.dgm")));
  std::filesystem::remove(get_path("log.jsonl"));

  const Result stopped = train_until_signal("TERM", "log.jsonl");
  EXPECT_EQ(stopped.status, 143);
  EXPECT_TRUE(contains_all(stopped.err, {"interrupted", "--resume"}));
  const std::string log = read_file("log.jsonl");
  EXPECT_GT(nlohmann::json::parse(log.substr(0, log.find('\n')))["step"], 0);
  EXPECT_GT(run_cli_json("eval m.dgm demo:moons")["log_prob"], -2);

  const std::string checkpoint_bytes = read_file("m.dgm.checkpoint");
  expect_failure(fmt::format("{} --epochs 3 --out m.dgm --resume --quiet", kTrainArguments), 1,
                 {"epochs was 1000000, and is now 3"});
  EXPECT_EQ(read_file("m.dgm.checkpoint"), checkpoint_bytes);
  EXPECT_TRUE(contains_all(run_cli(fmt::format("{} --epochs 1 --out m.dgm", kTrainArguments)).err,
                           {"starting a new run"}));
  EXPECT_EQ(list_files(), std::vector<std::string>({"log.jsonl", "m.dgm", "m.dgm.checkpoint.old"}));
  EXPECT_EQ(read_file("m.dgm.checkpoint.old"), checkpoint_bytes);
}

TEST_F(LongCommandTest, FullDiskOrClosedPipePreservesExistingFiles) {
  EXPECT_EQ(
      run_script(fmt::format("dgm {} --epochs 2 --out m.dgm --log /dev/full 2>&1 | true", kTrainArguments))
          .status,
      0);
  const std::string model_bytes = read_file("m.dgm");
  write_file("s.csv", "mine");
  for (const std::string& arguments : {fmt::format("{} --epochs 1 --out m.dgm", kTrainArguments),
                                       std::string("sample m.dgm -n 1000 --out s.csv")}) {
    const Result result = run_script("ulimit -f 4; dgm " + arguments);
    EXPECT_EQ(result.status, 1);
    EXPECT_TRUE(contains_all(result.err, {"cannot write"}));
  }
  EXPECT_EQ(read_file("m.dgm"), model_bytes);
  EXPECT_EQ(read_file("s.csv"), "mine");
  EXPECT_EQ(list_files(), std::vector<std::string>({"m.dgm", "s.csv"}));
}

TEST_F(LongCommandTest, TrainsAndStreamsSortedFileLargerThanMemory) {
  constexpr int kRowCount = 150'000;
  const std::vector<double> z = to_vector(torch::randn(kRowCount));
  std::string text = "kind,code,x,id\n";
  for (int i = 0; i < kRowCount; ++i) {
    text += fmt::format("{},{},{},{}\n",
                        i == kRowCount - 5  ? "rare"
                        : i < kRowCount / 2 ? "early"
                                            : "late",
                        i == kRowCount - 9 ? 7 : 0,
                        i == 140'000 ? "" : fmt::to_string(z[i] + (i < kRowCount / 2 ? 0 : 10)),
                        i < kRowCount - 1 ? "1" : "last");
  }
  write_file("t.csv", text);
  const Result trained =
      run_cli("train t.csv --drop id --memory 1M --model made --set hidden=16 --epochs 3 --out m.dgm");
  EXPECT_TRUE(contains_all(trained.err, {"on disk", "early, late, rare", "0, 7"}));
  EXPECT_NEAR(run_cli_json("expect m.dgm 'x > 5' --seed 0")["estimate"], 0.5, 0.03);

  const nlohmann::json evaluation = run_cli_json("eval m.dgm t.csv");
  EXPECT_EQ(evaluation["skipped_rows"], 0);
  EXPECT_NEAR(evaluation["log_prob"], -std::log(2 * std::sqrt(2 * M_PI * M_E)), 0.02);
  run_cli("score m.dgm t.csv --keep x,id --out s.parquet");
  EXPECT_NEAR(to_double(read_columns("s.parquet", {"log_prob"}).nanmean()), evaluation["log_prob"], 1e-9);
  EXPECT_EQ(read_table(get_path("s.parquet"))->read_text(1).back(), "last");
  EXPECT_TRUE(contains_all(run_cli("impute m.dgm t.csv --out f.csv").err, {"filled 1 cell"}));
  EXPECT_NEAR(to_double(read_columns("f.csv", {"x"})[140'000]), 10, 0.3);
}

TEST_F(LongCommandTest, CudaWithoutGpuReportsError) {
  const Result result = run_script("CUDA_VISIBLE_DEVICES= dgm train demo:moons --device cuda --out m.dgm");
  EXPECT_EQ(result.status, 1);
  EXPECT_TRUE(contains_all(result.err, {"no GPU is available"}));
}

#ifdef DGM_FAKE_GPU
TEST_F(LongCommandTest, CommandsRunOnFakeGpuAndEvalMatchesCpu) {
  write_data();
  write_file("incomplete.csv", "c,a,b b\n1,,100\n-1,-3,\n");
  const auto run_on_gpu = [&](const std::string& arguments) {
    const Result result =
        run_script(fmt::format("LD_PRELOAD='{}' dgm {} --device cuda", DGM_FAKE_GPU, arguments));
    EXPECT_EQ(result.status, 0) << arguments << "\n" << result.err;
    return result.out;
  };
  for (const char* model : {"nsf --set hidden=8 --set transforms=1", "gmm"}) {
    run_on_gpu(fmt::format("train data.csv --context c --epochs 2 --out m.dgm --model {}", model));
    EXPECT_NEAR(nlohmann::json::parse(run_on_gpu("eval m.dgm data.csv --json"))["log_prob"],
                run_cli_json("eval m.dgm data.csv")["log_prob"], kTolerance32);
    for (const char* arguments :
         {"score m.dgm data.csv", "encode m.dgm data.csv",
          "sample m.dgm -n 3 --given c=1 --given a=3 --with-log-prob", "expect m.dgm a --given c=1 -n 1000",
          "impute m.dgm incomplete.csv", "report m.dgm data.csv --out r.html"})
      run_on_gpu(arguments);
  }
}
#endif

#ifdef DGM_MPIEXEC
class MpiTest : public CliTest {
 protected:
  Result run_on_two_ranks(const std::string& arguments, const std::string& second_rank_arguments = "") const {
    return run_script(
        fmt::format("UCX_NET_DEVICES=lo FI_TCP_IFACE=lo '{0}' -n 1 '{1}' {2} : -n 1 '{1}' {2} {3}",
                    DGM_MPIEXEC, DGM_BINARY, arguments, second_rank_arguments));
  }
};

TEST_F(MpiTest, TwoRanksMatchSingleProcess) {
  for (const char* model : {"nsf --set hidden=16", "dlgm --set hidden=16", "gmm --set components=4"}) {
    const std::string arguments =
        fmt::format("train demo:moons --epochs 2 --batch-size 251 --json --model {} --out ", model);
    run_cli(arguments + "one.dgm");
    const Result result = run_on_two_ranks(arguments + "two.dgm");
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_EQ(std::ranges::count(result.out, '\n'), 1);
    const Tensor x = read_table("demo:moons")->read_numbers({0, 1});
    EXPECT_TRUE(is_close(load(get_path("two.dgm"))->log_prob(x), load(get_path("one.dgm"))->log_prob(x),
                         kTolerance32))
        << model;
  }
}

TEST_F(MpiTest, LauncherWithoutSizeVariableStartsSingleRun) {
  const Result result = run_script(
      fmt::format("UCX_NET_DEVICES=lo FI_TCP_IFACE=lo '{}' -pmi-port -n 2 '{}' train demo:moons --model gmm "
                  "--set components=1 --json --out m.dgm",
                  DGM_MPIEXEC, DGM_BINARY));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(std::ranges::count(result.out, '\n'), 1);
}

TEST_F(MpiTest, WritesStdoutOnceAndOutputFilePerRank) {
  run_cli("train demo:moons --model gmm --set components=1 --out m.dgm");
  EXPECT_EQ(run_on_two_ranks("score m.dgm demo:moons").out, run_cli("score m.dgm demo:moons").out);
  EXPECT_EQ(run_on_two_ranks("sample m.dgm -n 1 --out a.csv", "--out b.csv").status, 0);
  EXPECT_EQ(list_files(), std::vector<std::string>({"a.csv", "b.csv", "m.dgm"}));
}

TEST_F(MpiTest, CommandDoesNotWaitForNonDgmRank) {
  EXPECT_EQ(
      run_script(fmt::format("timeout 60 '{}' -n 1 '{}' models : -n 1 true", DGM_MPIEXEC, DGM_BINARY)).out,
      run_cli("models").out);
}

TEST_F(MpiTest, PerRankScriptRunsMultipleCommands) {
  run_cli("train demo:moons --model gmm --set components=1 --out m.dgm");
  write_file(
      "job.sh",
      fmt::format("for i in 1 2; do '{}' sample m.dgm -n 1 --out $PMI_RANK-$i.csv; done; true", DGM_BINARY));
  EXPECT_EQ(run_script(fmt::format("'{}' -n 2 sh job.sh", DGM_MPIEXEC)).status, 0);
  EXPECT_EQ(list_files(),
            std::vector<std::string>({"0-1.csv", "0-2.csv", "1-1.csv", "1-2.csv", "job.sh", "m.dgm"}));
}

TEST_F(MpiTest, UnsupportedPmixLauncherRunsOnlyRankZero) {
  const std::string train_command = "dgm train demo:moons --model gmm --set components=1 --out m.dgm";
  EXPECT_TRUE(contains_all(run_script("PMIX_RANK=1 " + train_command).err,
                           {"rank 0 runs the command alone", "unset PMIX_RANK"}));
  EXPECT_TRUE(list_files().empty());
  EXPECT_EQ(run_script("PMIX_RANK=0 " + train_command).status, 0);
  EXPECT_EQ(list_files(), std::vector<std::string>{"m.dgm"});
}

TEST_F(MpiTest, RankFailureStopsAllRanksAndReportsCause) {
  const Result result = run_on_two_ranks("train demo:moons --out m.dgm", "--valid absent.csv");
  EXPECT_NE(result.status, 0);
  EXPECT_TRUE(contains_all(result.err, {"rank 1", "absent.csv"}));
  EXPECT_TRUE(contains_all(run_on_two_ranks("train demo:moons --out m.dgm", "--seed 3").err,
                           {"do not all have the same"}));
  EXPECT_TRUE(list_files().empty());
}
#endif

}  // namespace
}  // namespace dgm::test
