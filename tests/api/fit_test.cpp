#include "dgm/api/fit.h"

#include <ATen/Parallel.h>

#include "cli/cli.h"

namespace dgm::test {
namespace {

class FitTest : public CliTest {
 protected:
  using Strings = std::vector<std::string>;

  FitTest() {
    write_data();
    write_file("data.csv", read_file("data.csv") + "incomplete,1,-999,100\n");
  }

  FittedModel fit_mixture(const DataSource& data) {
    return fit(data,
               {.model = "gmm",
                .settings = {{"components", "2"}},
                .read_options = {.missing_values = {"-999"}},
                .logger = {.on_warning = [this](const std::string& text) { warnings.push_back(text); }}});
  }

  Strings warnings;
};

TEST_F(FitTest, WritesSameModelFileAsCli) {
  for (const char* model : {"auto", "nsf", "dlgm"}) {
    run_cli(
        fmt::format("train data.csv --model {} --context c --epochs 3 --seed 5 --threads {} --out binary.dgm",
                    model, at::get_num_threads()));
    const FitOptions options{.model = model, .context = {"c"}, .train_options = {.epochs = 3, .seed = 5}};
    fit(get_path("data.csv"), options).save(get_path("from_path.dgm"));
    fit(read_table(get_path("data.csv")), options).save(get_path("from_memory.dgm"));
    EXPECT_TRUE(read_file("from_path.dgm") == read_file("binary.dgm")) << model;
    EXPECT_TRUE(read_file("from_memory.dgm") == read_file("binary.dgm")) << model;
  }
}

TEST_F(FitTest, InMemoryResultsMatchCli) {
  const FittedModel model = fit_mixture(get_path("data.csv"));
  model.save(get_path("m.dgm"));
  const std::shared_ptr<Table> data = read_table(get_path("data.csv"));
  const auto expect_matches_cli = [&](const Table& actual, const std::string& command) {
    run_cli(command + " --out expected.parquet");
    const auto expected = read_table(get_path("expected.parquet"));
    ASSERT_EQ(actual.names(), expected->names()) << command;
    for (int column = 0; column < std::ssize(actual.names()); ++column)
      EXPECT_EQ(actual.read_text(column), expected->read_text(column)) << command;
  };
  expect_matches_cli(*model.score(data, {.rows = {.keep = {"id"}}}), "score m.dgm data.csv --keep id");
  expect_matches_cli(*model.impute(data), "impute m.dgm data.csv");
  expect_matches_cli(*model.encode(data), "encode m.dgm data.csv");
  expect_matches_cli(*model.sample(20, {.query = {.given = {{"c", "1"}}}, .seed = 3}),
                     "sample m.dgm -n 20 --given c=1 --seed 3");
  EXPECT_NEAR(model.evaluate(data).log_prob, run_cli_json("eval m.dgm data.csv")["log_prob"], kTolerance64);
  EXPECT_NEAR(model.expect("a > 0", {}, {.generator = make_generator(1)}).value,
              run_cli_json("expect m.dgm 'a > 0' --seed 1")["estimate"], kTolerance64);
  EXPECT_TRUE(contains_all(model.make_report(data).page, {"model on data.csv", "Calibration"}));
  EXPECT_EQ(to_double(data->read_numbers({2})[300]), -999);
}

TEST_F(FitTest, AcceptsTensorAndSendsWarningsOnlyToCallback) {
  const Tensor x = 3 * torch::randn({500, 2}, torch::kDouble) + 10;
  const auto generator_state = at::detail::getDefaultCPUGenerator().get_state();
  testing::internal::CaptureStderr();
  const FittedModel model = fit_mixture(make_table({"u", "v"}, x));
  fit_mixture(get_path("data.csv"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_TRUE(generator_state.equal(at::detail::getDefaultCPUGenerator().get_state()));
  ASSERT_EQ(warnings.size(), 1);
  EXPECT_TRUE(contains_all(warnings.front(), {"'id'", "identifier"}));
  EXPECT_TRUE(is_close(model.score(make_table({"v", "u"}, x.flip(1)))->read_numbers({0}).squeeze(1),
                       model.get_module()->log_prob(x), kTolerance32));
  EXPECT_TRUE(throws_with_message<UsageError>([&] { make_table({"u"}, x); }, {"shape"}));
  EXPECT_TRUE(throws_with_message<UsageError>([&] { FittedModel(make_model("maf", 2)); }, {"TableModel"}));
}

TEST_F(FitTest, ExcludesIntegerKeysUnlessRequested) {
  const Tensor keys = torch::randperm(200, torch::kDouble) * 7;
  const auto count_features = [&](const std::string& name, const Tensor& cells, FitOptions options = {}) {
    options.model = "gmm";
    options.settings = {{"components", "1"}};
    const Tensor rows = torch::stack({cells, torch::randn_like(cells)}, 1);
    return fit(make_table({name, "x"}, rows), options).get_module()->features();
  };
  for (const char* name : {"id", "ID", "customer_id", "PassengerId", "Id number", "userID"})
    EXPECT_EQ(count_features(name, keys), 1) << name;
  for (const char* name : {"paid", "Idle", "LIPID"}) EXPECT_EQ(count_features(name, keys), 2) << name;
  EXPECT_EQ(count_features("ID", keys + torch::rand_like(keys)), 2);
  EXPECT_EQ(count_features("store_id", keys.remainder(5)), 2);
  EXPECT_EQ(count_features("id", keys, {.columns = {"id", "x"}}), 2);
  EXPECT_EQ(count_features("id", keys, {.types = {{"id", "integer"}}}), 2);
}

}  // namespace
}  // namespace dgm::test
