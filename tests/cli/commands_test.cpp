#include "cli/cli.h"

namespace dgm::test {
namespace {

class CommandsTest : public CliTest {
 protected:
  CommandsTest() { write_data(); }

  Result train_small_model(const std::string& flags, const std::string& data = "data.csv") const {
    return run_cli(
        fmt::format("train {} --model nsf --set hidden=16 --set transforms=2 --epochs 30 {}", data, flags));
  }
};

TEST_F(CommandsTest, EvalAndScoreMatchLibrary) {
  EXPECT_EQ(train_small_model("--columns 'a,b b' --out m.dgm").out, "");
  const Tensor expected = load(get_path("m.dgm"))->log_prob(read_columns("data.csv", {"a", "b b"}));
  EXPECT_TRUE(run_cli("score m.dgm data.csv --keep id").out.starts_with("id,log_prob\nr0,-"));
  EXPECT_EQ(run_script("gzip -c data.csv | dgm score m.dgm - --out s.csv").status, 0);
  EXPECT_TRUE(is_close(read_columns("s.csv", {"log_prob"}).squeeze(1), expected, 1e-6));
  const nlohmann::json result = run_cli_json("eval m.dgm data.csv");
  EXPECT_NEAR(result["log_prob"], to_double(expected.mean()), 1e-6);
  EXPECT_NEAR(result["std_error"], to_double(expected.std()) / std::sqrt(300), 1e-6);
  EXPECT_EQ(result["rows"], 300);
  EXPECT_EQ(result["skipped_rows"], 0);
  EXPECT_EQ(result["exact"], true);
}

TEST_F(CommandsTest, SeedMakesModelsAndSamplesReproducible) {
  EXPECT_EQ(train_small_model("--drop id --out m.dgm --seed 5 --quiet").err, "");
  train_small_model("--drop id --out again.dgm --seed 5");
  EXPECT_EQ(read_file("m.dgm"), read_file("again.dgm"));
  const std::string samples = run_cli("sample m.dgm -n 5 --seed 1").out;
  EXPECT_TRUE(samples.starts_with("c,a,b b\n"));
  EXPECT_EQ(run_cli("sample m.dgm -n 5 --seed 1").out, samples);
  EXPECT_NE(run_cli("sample m.dgm -n 5").out, samples);
}

TEST_F(CommandsTest, MultithreadedStreamingPreservesRowOrder) {
  constexpr int64_t kRowCount = 140'000;  // three chunks
  train_small_model("--columns 'a,b b' --out m.dgm");
  const auto model = load(get_path("m.dgm"));
  const Tensor x = model->sample(kRowCount, {}, make_generator(3));
  for (const int thread_count : {1, 3}) {
    run_cli(fmt::format("sample m.dgm -n {} --seed 3 --threads {} --out s.csv", kRowCount, thread_count));
    EXPECT_TRUE(is_close(read_columns("s.csv", {"a", "b b"}), x, 1e-6));
    run_cli(fmt::format("score m.dgm s.csv --threads {} --out p.npy", thread_count));
    EXPECT_TRUE(is_close(read_columns("p.npy", {"x0"}).squeeze(1), model->log_prob(x), 1e-6));
  }
  const std::string scores = read_file("p.npy");
  write_file("s.csv", read_file("s.csv") + "1,2,3\n");
  expect_failure("score m.dgm s.csv --out p.npy", 1, {"line 140002"});
  EXPECT_EQ(read_file("p.npy"), scores);
}

TEST_F(CommandsTest, ConditionalModelRoundTrips) {
  train_small_model("--drop id --context c --out m.dgm --dtype float64 --lr 0.01");
  run_cli("sample m.dgm -n 2000 --given c=-1 --with-log-prob --seed 0 --out s.csv");
  EXPECT_NEAR(to_double(read_columns("s.csv", {"a"}).mean()), -3, 0.3);
  run_cli("score m.dgm s.csv --out again.npy");
  EXPECT_TRUE(is_close(read_columns("again.npy", {"x0"}), read_columns("s.csv", {"log_prob"}), kTolerance64));

  write_file("cases.csv", "C\n1\n-1\n");
  run_cli("sample m.dgm -n 2 --given-file cases.csv --out s.csv");
  EXPECT_TRUE(is_close(read_columns("s.csv", {"c"}), make_matrix({{1}, {1}, {-1}, {-1}}), 0));

  run_cli("encode m.dgm data.csv --out z.npy");
  run_cli("decode m.dgm z.npy --out back.csv");
  EXPECT_TRUE(is_close(read_columns("back.csv", {"c", "a", "b b"}),
                       read_columns("data.csv", {"c", "a", "b b"}), kTolerance64));
  expect_failure("sample m.dgm -n 2", 2, {"--given c=VALUE"});
}

TEST_F(CommandsTest, ReportsRowsSkippedForMissingContext) {
  write_file("incomplete.csv", read_file("data.csv") + "partial,1,NA,100\nskipped,NA,3,100\n");
  EXPECT_TRUE(contains_all(train_small_model("--drop id --context c --out m.dgm", "incomplete.csv").err,
                           {"skipped 1 row", "line 303, column 'c'"}));
  EXPECT_TRUE(run_cli("score m.dgm incomplete.csv --keep id").out.ends_with("\nskipped,\n"));
  EXPECT_EQ(run_cli_json("eval m.dgm incomplete.csv")["skipped_rows"], 1);
}

TEST_F(CommandsTest, UnseenContextValueGivesWarning) {
  write_file("new.csv", "c,a,b b\n1,3,100\n7,3,100\n");
  EXPECT_TRUE(contains_all(
      train_small_model("--drop id --context c --type c=categorical --valid new.csv --out m.dgm").err,
      {"--valid: skipped", "line 3"}));
  EXPECT_TRUE(
      contains_all(run_cli("sample m.dgm --given-file new.csv --out s.csv").err, {"line 3", "never seen"}));
  EXPECT_TRUE(read_columns("s.csv", {"a"}).squeeze(1).isnan().equal(torch::tensor({false, true})));
}

TEST_F(CommandsTest, ReportsAndPreservesConstantColumn) {
  write_file("flat.csv", "i,tenth\n1,0.1\n2,0.1\n3.5,0.1\n4,0.1\n5,0.1\n7,0.1\n");
  EXPECT_TRUE(contains_all(train_small_model("--out m.dgm", "flat.csv").err, {"tenth", "constant: 0.1"}));
  EXPECT_TRUE(run_cli("sample m.dgm -n 1").out.ends_with(",0.1\n"));
  write_file("other.csv", "tenth,i\n0.1,2\n0.2,2\n");
  const Result scores = run_cli("score m.dgm other.csv");
  EXPECT_TRUE(scores.out.ends_with("\n-inf\n"));
  EXPECT_TRUE(contains_all(scores.err, {"zero probability (log_prob -inf) for 1 row"}));
  EXPECT_TRUE(contains_all(run_cli("eval m.dgm other.csv").err, {"line 3, column 'tenth'"}));
}

TEST_F(CommandsTest, CommandLineOverridesConfigFile) {
  write_file(
      "c.json",
      R"({"model": "nsf", "set": {"hidden": [4, 5], "bins": 3}, "epochs": 2, "valid_fraction": 0, "drop": ["id"]})");
  EXPECT_EQ(run_cli_json("train data.csv --config c.json --set bins=6 --out m.dgm")["epochs"], 2);
  const nlohmann::json info = run_cli_json("info m.dgm");
  EXPECT_EQ(info["options"]["hidden"], nlohmann::json({4, 5}));
  EXPECT_EQ(info["options"]["bins"], 6);
  EXPECT_EQ(info["columns"]["features"][2]["name"], "b b");
  EXPECT_TRUE(contains_all(run_cli("models nsf").out, {"bins=8", "hidden="}));
}

TEST_F(CommandsTest, ExplicitFalseDisablesBooleanFlag) {
  train_small_model("--drop id --out m.dgm");
  EXPECT_EQ(run_cli("eval m.dgm data.csv --json=false").out, run_cli("eval m.dgm data.csv").out);
}

TEST_F(CommandsTest, InvalidInputPrintsOneErrorAndPreservesFiles) {
  train_small_model("--drop id --out m.dgm");
  const std::string model_bytes = read_file("m.dgm");
  write_file("ragged.csv", "a,b\n1,2\n3\n4,5\n");
  write_file("cut.dgm", model_bytes.substr(0, model_bytes.size() - 9));
  const std::vector<std::string> initial_files = list_files();
  expect_failure("train absent.csv --out m.dgm", 1, {"absent.csv"});
  expect_failure("train ragged.csv --out m.dgm", 1, {"ragged.csv, line 3"});
  expect_failure("train data.csv --drop idd --out m.dgm", 2, {"--drop", "did you mean 'id'"});
  expect_failure("train data.csv --drop id --out no/m.dgm", 1, {"cannot write no/m.dgm"});
  expect_failure("train data.csv --drop id --out data.csv", 2, {"overwrite"});
  expect_failure("train data.csv --out m.dgm --model nfs", 2, {"did you mean 'nsf'"});
  expect_failure("train data.csv --out m.dgm --epoch 3", 2, {"did you mean '--epochs'"});
  expect_failure("train data.csv --out m.dgm --lr -1", 2, {"learning_rate"});
  expect_failure("train data.csv --drop id --weight c --out m.dgm", 1, {"line 2, column 'c'", "negative"});
  expect_failure("train data.csv --drop id --weight '' --valid data.csv --out m.dgm", 2, {"--weight"});
  expect_failure("train data.csv --valid ragged.csv --out ragged.csv", 2, {"overwrite"});
  expect_failure("train data.csv --set 'members=gmm components=2 fit=gradient' --drop id --quiet --out m.dgm",
                 2, {"fit=gradient"});
  expect_failure("trian", 2, {"did you mean 'train'"});
  expect_failure("score m.dgm", 2, {"DATA is missing"});
  expect_failure("score cut.dgm data.csv", 1, {"cut.dgm", "corrupt"});
  expect_failure("score m.dgm demo:moons --out s.csv", 1, {"no column 'c'"});
  expect_failure("score m.dgm data.csv --device cuda:99", 1, {"--device cuda:99"});
  expect_failure("sample m.dgm -n 3 --out s.xlsx", 2, {"s.xlsx"});
  expect_failure("sample m.dgm -n 3 >/dev/full", 1, {"No space left"});
  EXPECT_EQ(read_file("m.dgm"), model_bytes);
  EXPECT_EQ(list_files(), initial_files);
}

}  // namespace
}  // namespace dgm::test
