#include "support/support.h"

namespace dgm::test {
namespace {

class LinearNetworkTest : public Fixture {
 protected:
  static std::shared_ptr<TableModel> fit_linear_network(const Schema& schema, const Dataset& data) {
    auto model =
        std::make_shared<TableModel>(schema, registry().recipe("bayes-net", {{"conditional", "linear"}}));
    train(*model, data);
    return model;
  }
};

// A ~ N(1, 4) and B = -5 + 0.5 A + N(0, 9), with B declared first. The four rows have exactly those moments.
TEST_F(LinearNetworkTest, ConditioningDiffersFromIntervention) {
  const auto model = fit_linear_network({{{"B"}, {"A"}}, {}, {{1, 0}}},
                                        {make_matrix({{-8.5, -1}, {-2.5, -1}, {-6.5, 3}, {-0.5, 3}})});
  EXPECT_NEAR(to_double(model->log_prob(make_matrix({{-4.5, 1}}))), -3.629637, 1e-6);
  const auto select_a = [](const Tensor& x) { return x.select(1, 1); };
  const montecarlo::Estimate conditional = montecarlo::expectation(*model, {.given = {{0, 0.5}}}, select_a);
  const montecarlo::Estimate interventional =
      montecarlo::expectation(*model, {.intervened = {{0, 0.5}}}, select_a);
  EXPECT_NEAR(conditional.value, 2, 3 * conditional.std_error);
  EXPECT_NEAR(interventional.value, 1, 3 * interventional.std_error);
  EXPECT_LT(std::max(conditional.std_error, interventional.std_error), 0.01);
  EXPECT_LT(conditional.effective_samples, interventional.effective_samples);
}

TEST_F(LinearNetworkTest, EquationsMatchLeastSquaresInOriginalUnits) {
  const Tensor kind = (torch::arange(600) % 3).to(torch::kDouble);
  const Tensor c = 1e6 + 50 * torch::randn(600, torch::kDouble);
  const Tensor u = torch::randn(600, torch::kDouble).exp();
  const Tensor y = 4 + 3 * u - 0.01 * c + 2 * (kind == 2) + torch::randn(600);
  const Schema schema{
      {{"y"}, Column::make_real("one", torch::ones(2)), Column::make_text("kind", {"a", "b", "c"}), {"u"}},
      {{"c"}},
      {{2, 0}, {3, 0}, {4, 0}, {1, 0}, {3, 2}}};
  const auto model =
      fit_linear_network(schema, {torch::stack({y, torch::ones_like(y), kind, u}, 1), c.unsqueeze(1)});

  const Tensor design = torch::stack({torch::ones_like(y), kind == 1, kind == 2, u, c - 1e6}, 1);
  const Tensor beta = std::get<0>(torch::linalg_lstsq(design, y));
  const BayesNet::Equation equation = model->get_equations().front();
  ASSERT_EQ(equation.terms.size(), 4);
  for (int64_t i = 0; i < 4; ++i) EXPECT_NEAR(equation.terms[i].coefficient, to_double(beta[i + 1]), 1e-5);
  EXPECT_NEAR(equation.intercept + 1e6 * equation.terms[3].coefficient, to_double(beta[0]), 1e-3);
  EXPECT_NEAR(equation.stddev, to_double((y - design.mv(beta)).std(false)), 1e-5);
  EXPECT_EQ(equation.terms[1].parent, 2);
  EXPECT_EQ(equation.terms[1].category, 2);
}

TEST_F(LinearNetworkTest, DeterministicNodeDoesNotBlockCategoricalTraining) {
  const Tensor a = torch::randn(2000, torch::kDouble);
  const Tensor kind = (torch::arange(2000) % 10 == 0).to(torch::kDouble);
  const Tensor x = torch::stack({a, 2 * a, kind}, 1);
  const auto model =
      fit_linear_network({{{"a"}, {"twice"}, Column::make_categorical("kind", kind)}, {}, {{0, 1}}}, {x});
  EXPECT_NEAR(to_double(model->log_prob_by_feature(x[0])[2].exp()), 0.1, 1e-4);
  EXPECT_LT(model->get_equations().at(1).stddev, 1e-4);
}

// A saturated logistic regression reproduces its table of counts, so the log-odds have a closed form.
TEST_F(LinearNetworkTest, CategoricalNodesReachMaximumLikelihood) {
  const Tensor counts = torch::tensor({980.0, 19.0, 1.0, 5.0, 500.0, 95.0}, torch::kDouble);
  const Tensor x = make_matrix({{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}});
  const auto model = fit_linear_network(
      {{Column::make_text("a", {"no", "yes"}), Column::make_text("b", {"p", "q", "r"})}, {}, {{0, 1}}},
      {.x = x, .weight = counts});
  EXPECT_TRUE(is_close(model->log_prob(x), (counts / 1600).log(), 1e-3));
  const std::vector<BayesNet::Equation> equations = model->get_equations();
  ASSERT_EQ(equations.size(), 3);
  EXPECT_NEAR(equations[0].intercept, std::log(0.6), 1e-3);
  EXPECT_EQ(equations[2].category, 2);
  EXPECT_NEAR(equations[2].intercept, std::log(1.0 / 980), 1e-2);
  EXPECT_NEAR(equations[2].terms.at(0).coefficient, std::log(95.0 / 5 * 980), 1e-2);
}

TEST_F(LinearNetworkTest, AppliesRowWeights) {
  const auto model = fit_linear_network(make_real_schema(1),
                                        {.x = make_matrix({{0}, {10}}), .weight = torch::tensor({3.0, 1.0})});
  EXPECT_NEAR(model->get_equations().front().intercept, 2.5, 1e-5);
  EXPECT_NEAR(std::pow(model->get_equations().front().stddev, 2), 18.75, 1e-4);
}

TEST_F(LinearNetworkTest, CollinearColumnsGiveFiniteLogProb) {
  Schema schema = make_real_schema(3);
  schema.graph = {{0, 1}, {0, 2}, {1, 2}};
  for (const double scale : {1.0, 1e6}) {
    const Tensor x = scale * torch::arange(1, 21, torch::kDouble).outer(torch::arange(1, 4, torch::kDouble));
    const auto model = fit_linear_network(schema, {x});
    EXPECT_TRUE(is_all_finite(model->log_prob(x)));
    const Tensor samples = model->sample(100) / scale;
    EXPECT_TRUE(is_close(samples.select(1, 2), 3 * samples.select(1, 0), 1e-3));
  }
}

}  // namespace
}  // namespace dgm::test
