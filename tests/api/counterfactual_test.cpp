#include "api/query_fixture.h"

namespace dgm::test {
namespace {

using CounterfactualTest = QueryFixture;

TEST_F(CounterfactualTest, RecoversAdditiveNoise) {
  constexpr double kNoise = 0.5;
  const auto simulate = [](const Tensor& noise, std::optional<double> new_b) {
    const Tensor b = new_b ? at::full_like(noise[0], *new_b) : (noise[0] / kNoise).tanh() + noise[1];
    return torch::stack({noise[0], b, (1.5 * b).sin() + noise[0] + noise[2]}, 1);
  };
  const Tensor noise = kNoise * torch::randn({3, 6000}, torch::kDouble);
  const std::string graph = write_file("g.edges", "a -> b -> c\na -> c\n");
  for (const char* conditional : {"mixture", "spline"}) {
    const FittedModel model = fit_rows(chain_names, simulate(noise, {}),
                                       {.settings = {{"conditional", conditional}}, .graph = graph});
    const Tensor actual =
        model.compute_counterfactuals(make_table(chain_names, simulate(noise, {})), {{"b", "0.3"}})
            ->read_numbers({0, 1, 2});
    const Tensor errors = (actual - simulate(noise, 0.3)).abs().mean(0);
    EXPECT_EQ(to_double(errors[0] + errors[1]), 0) << conditional;
    EXPECT_LT(to_double(errors[2]), 0.1 * kNoise) << conditional;
  }
}

TEST_F(CounterfactualTest, CategoriesFollowInterventionAndKeepTheirNoise) {
  // The dose makes category 2 likelier, and leaves the odds between 0 and 1.
  const Tensor dose = torch::randn({4000}, torch::kDouble);
  const Tensor outcome = torch::stack({0 * dose, 0 * dose, 2 * dose}, 1).softmax(1).multinomial(1).squeeze(1);
  const Tensor x = torch::stack({dose, outcome.to(torch::kDouble)}, 1);
  const FittedModel model = fit_rows({"dose", "outcome"}, x,
                                     {.settings = {{"conditional", "linear"}},
                                      .types = {{"outcome", "categorical"}},
                                      .graph = write_file("g.edges", "dose -> outcome\n")});
  const Tensor changed = get_column(
      *model.compute_counterfactuals(make_table({"dose", "outcome"}, x), {{"dose", "0.5"}}, {.seed = 0}),
      "outcome");
  EXPECT_NEAR(get_fraction(changed == 2), M_E / (2 + M_E), 0.03);
  EXPECT_EQ(get_fraction((dose < 0.4) & (outcome == 2) & (changed != 2)), 0);
  EXPECT_LT(get_fraction(changed + outcome == 1), 0.02);
}

TEST_F(CounterfactualTest, DerivedColumnFollowsValuesOutsideTheSupport) {
  const Tensor parts = torch::randint(100, {500, 2}, torch::kDouble);
  const Tensor x = torch::cat({parts, parts.sum(1, true)}, 1);
  const FittedModel model = fit_rows(
      chain_names, x, {.graph = write_file("g.edges", "a, b -> c\n"), .train_options = {.epochs = 1}});
  const auto rows = model.compute_counterfactuals(make_table(chain_names, x), {{"a", "120"}});
  EXPECT_TRUE(is_close(get_column(*rows, "c"), 120 + parts.select(1, 1), 0));
  const auto samples = model.sample(20, {.query = {.interventions = {{"a", "120"}}}, .seed = 0});
  EXPECT_TRUE(is_close(get_column(*samples, "c"), 120 + get_column(*samples, "b"), 0));
  EXPECT_EQ(warnings, "");
  fit_rows(chain_names, x, {.model = "bayes-net", .train_options = {.epochs = 1}})
      .compute_counterfactuals(make_table(chain_names, x), {{"a", "5"}});
  EXPECT_TRUE(contains_all(warnings, {"graph was learned"}));
}

TEST_F(CounterfactualTest, CommandKeepsOtherCellsAndMatchesLinearEquations) {
  write_data();
  write_file("g.edges", "c -> a\n");
  run_cli("train data.csv --context c --graph g.edges --set conditional=linear --out m.dgm");
  const double slope = run_cli_json("info m.dgm")["equations"]["a"]["coefficients"]["c"];
  write_file("in.csv", "id,c,a,b b\nx,-1,-2.5,100.00\ny,1,3.10,\nz,-1,,7\n");
  run_cli("counterfactual m.dgm in.csv --do c=1 --out out.csv");
  EXPECT_NEAR(to_double(read_columns("out.csv", {"a"})[0]), -2.5 + 2 * slope, kTolerance32);
  EXPECT_TRUE(contains_all(read_file("out.csv"), {"id,c,a,b b\nx,1,", ",100.00\ny,1,3.10,\nz,1,,7\n"}));
  expect_failure("counterfactual m.dgm in.csv", 2, {"--do is missing"});
  write_file("in.csv", "c,a,b b\n,1,2\n");
  expect_failure("counterfactual m.dgm in.csv --do a=1", 1, {"line 2", "context value is missing"});
  run_cli("train data.csv --model gmm --set components=1 --out m.dgm");
  expect_failure("counterfactual m.dgm data.csv --do a=1", 2, {"bayes-net"});
}

}  // namespace
}  // namespace dgm::test
