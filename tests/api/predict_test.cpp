#include "api/query_fixture.h"
#include "dgm/models/builtins.h"

namespace dgm::test {
namespace {

using PredictTest = QueryFixture;

TEST_F(PredictTest, MatchesGaussianConditionalsWithMissingInputs) {
  const Tensor x = sample_chain(2000);
  const FittedModel model = fit_gaussian(chain_names, x);
  const Tensor covariance = x.t().cov(0);
  const double nan = std::nan("");
  const Tensor rows = make_matrix({{0.5, 0.8}, {-2, -2.5}, {1, nan}, {nan, nan}});
  const auto result = model.predict(make_table({"a", "b"}, rows), "c", {.quantiles = {0.025, 0.9}});
  ASSERT_EQ(result->names(), (Names{"mean", "std", "q0.025", "q0.9"}));
  for (int64_t row = 0; const int64_t count : {2, 2, 1, 0}) {
    const Tensor cross = covariance[2].slice(0, 0, count);
    const Tensor slopes = covariance.slice(0, 0, count).slice(1, 0, count).inverse().mv(cross);
    const double mean =
        to_double(x.mean(0)[2] + slopes.dot((rows[row] - x.mean(0).slice(0, 0, 2)).slice(0, 0, count)));
    const double stddev = std::sqrt(to_double(covariance[2][2] - slopes.dot(cross)));
    const Tensor expected = to_tensor(std::array{mean, stddev, mean - 1.96 * stddev, mean + 1.2816 * stddev});
    EXPECT_LT(to_double((result->read_numbers({0, 1, 2, 3})[row++] - expected).abs().max()), 0.03 * stddev);
  }
  EXPECT_EQ(warnings, "");
}

// The reference is the model's own density on a fine grid, summed over the missing input too.
TEST_F(PredictTest, EveryModelMatchesItsDensity) {
  const Tensor x = sample_chain(150).slice(1, 0, 2);
  const Tensor grid = torch::linspace(-7, 7, 71, torch::kDouble);
  for (const ModelSpec& spec : registry().models()) {
    if (spec.name == "any-order") continue;  // its conditionals are not those of its density
    SCOPED_TRACE(spec.name);
    const FittedModel model =
        fit_rows({"a", "b"}, x,
                 {.model = spec.name,
                  .settings = spec.name == "dlgm" ? Settings{{"hidden", "16"}, {"latent", "2"}} : Settings(),
                  .train_options = {.epochs = 2}});
    const Tensor density =
        model.get_module()->log_prob(torch::cartesian_prod({grid, grid})).detach().exp().view({71, 71});
    const Tensor rows = make_matrix({{to_double(grid[38])}, {std::nan("")}});
    const Tensor means = get_column(*model.predict(make_table({"a"}, rows), "b"), "mean");
    EXPECT_NEAR(to_double(means[0]), to_double(density[38].dot(grid) / density[38].sum()), 0.03);
    EXPECT_NEAR(to_double(means[1]), to_double(density.sum(0).dot(grid) / density.sum()), 0.06);
    const auto scores = model.score(make_table({"a", "b"}, make_matrix({{0, 0}, {0, 30}})),
                                    {.p_value = true, .explain = true});
    EXPECT_GT(to_double(get_column(*scores, "p_value")[0]), 0.1);
    EXPECT_LT(to_double(get_column(*scores, "p_value")[1]), 0.02);
  }
}

TEST_F(PredictTest, SentinelHasProbabilityAndIsExcludedFromMean) {
  for (const auto& [offset, sentinel] : {std::pair(0.0, -999.0), {50.0, -1.0}, {0.0, 9999.0}}) {
    const Tensor x = sample_chain(1000).slice(1, 0, 2) + offset;
    x.select(1, 1).slice(0, 0, 200).fill_(sentinel);
    const auto result =
        fit_gaussian({"a", "b"}, x).predict(make_table({"a"}, make_matrix({{offset + 1}})), "b");
    EXPECT_NEAR(to_double(get_column(*result, "mean")), offset + 1, 0.1);
    EXPECT_NEAR(to_double(get_column(*result, "q0.05")), offset + 1 - 1.645 * 0.5, 0.15);
    EXPECT_NEAR(to_double(get_column(*result, fmt::format("p_{}", sentinel))), 0.2, 0.02);
  }
}

TEST_F(PredictTest, DefaultModelPredictsCategoriesPointMassesAndRelations) {
  std::string text = "kind,size,claim,fee,total\n";
  for (int row = 0; row < 1200; ++row) {
    const bool is_large = row % 2 == 0;
    const double claim =
        to_double(torch::rand({})) < (is_large ? 0.2 : 0.8) ? 0 : 100 + 10 * to_double(torch::randn({}));
    const double fee = std::round(500 + 100 * to_double(torch::randn({}))) / 100;
    text += fmt::format("{},{:.3f},{:.2f},{:.2f},{:.2f}\n", is_large ? "large" : "small",
                        (is_large ? 1 : -1) + to_double(torch::randn({})), claim, fee,
                        std::round(claim * 100) / 100 + fee);
  }
  const FittedModel model = fit(write_file("data.csv", text), {.train_options = {.epochs = 15}});
  const std::string input =
      write_file("in.csv", "kind,size,claim,fee,total\nsmall,0.5,0,5,5\nsmall,-1,,5,\n");
  // The odds of "large" are exp(2 size) × 0.2 / 0.8.
  const auto kinds = model.predict(input, "kind");
  EXPECT_EQ(kinds->names(), (Names{"prediction", "p_large", "p_small"}));
  EXPECT_NEAR(to_double(get_column(*kinds, "p_large")[0]), 0.405, 0.12);
  EXPECT_EQ(kinds->read_text(0)[1], "small");
  const Tensor claims = model.predict(input, "claim")->read_numbers({0, 1, 3, 4});
  EXPECT_TRUE(is_close(claims[0], torch::zeros({4}), 0));  // the total determines it
  EXPECT_NEAR(to_double(claims[1][0]), 20, 8);
  EXPECT_EQ(to_double(claims[1][2]), 0);
  EXPECT_NEAR(to_double(claims[1][3]), 106.7, 6);
  const Tensor totals = get_column(*model.predict(input, "total"), "q0.5");
  EXPECT_TRUE(is_close(totals, torch::full({2}, 5), 0));
}

TEST_F(PredictTest, HeldOutRowsWidenOverconfidentIntervals) {
  // Validation rows that are noisier than the training rows stand in for overfitting.
  const auto sample_rows = [](double scale) { return scale * torch::randn({800, 2}, torch::kDouble); };
  const FittedModel model = fit_rows(
      {"a", "b"}, sample_rows(1),
      {.model = "gmm", .settings = {{"components", "1"}}, .valid = make_table({"a", "b"}, sample_rows(1.3))});
  const Tensor rows = sample_rows(1.3);
  const auto result = model.predict(make_table({"a", "b"}, rows), "b");
  EXPECT_NEAR(get_fraction((rows.select(1, 1) > get_column(*result, "q0.05")) &
                           (rows.select(1, 1) < get_column(*result, "q0.95"))),
              0.9, 0.04);
}

TEST_F(PredictTest, CommandReportsBadInput) {
  write_data();
  run_cli("train data.csv --context c --model gmm --set components=1 --out m.dgm");
  write_file("in.csv", "c;ID\n1;r1\n;r2\n40;r3\n");
  const Result result = run_cli("predict m.dgm in.csv --target A --quantiles 0.5 --keep id --out p.csv");
  EXPECT_TRUE(
      contains_all(result.err, {"no result for 1 row", "line 3", "c = 40 is far outside", "extrapolation"}));
  EXPECT_NEAR(to_double(read_columns("p.csv", {"q0.5"})[0]), 3, 0.15);
  expect_failure("predict m.dgm data.csv", 2, {"--target is missing"});
  expect_failure("predict m.dgm data.csv --target bb", 2, {"no column 'bb'", "'b b'"});
  expect_failure("predict m.dgm data.csv --target c", 2, {"context column"});
  expect_failure("predict m.dgm data.csv --target a --quantiles 5,95", 2, {"between 0 and 1", "5"});
}

}  // namespace
}  // namespace dgm::test
