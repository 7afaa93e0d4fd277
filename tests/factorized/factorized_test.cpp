#include "backends/aten/tensor_formulas.h"
#include "contract/subjects.h"

namespace dgm::test {
namespace {

using FactorizedTest = Fixture;

/// Returns a [term, input] mask that is true where a feature's log-density term has a nonzero gradient. The
/// inputs are the features, followed by the context.
Tensor compute_dependency_mask(const Model& model) {
  const Tensor context = torch::randn({20, model.context()}).requires_grad_();
  const Tensor x = model.sample(20, context).requires_grad_();
  std::vector<Tensor> rows;
  for (const Tensor& term : model.log_prob_by_feature(x, context).unbind(1))
    rows.push_back((torch::cat(compute_gradients(term.sum(), {x, context}), 1) != 0).any(0));
  return torch::stack(rows);
}

TEST_F(FactorizedTest, NodeDependsExactlyOnParents) {
  // Nodes 0 to 29 are in a random order, with 0 to about 15 parents each. Context node 30 is in the graph,
  // and 31 is not.
  const Tensor order = torch::randperm(30);
  const Tensor edges = (torch::rand({30, 30}) < 0.5).tril(-1).index_select(0, order).index_select(1, order);
  Variables variables{.features = 30, .context = 2, .graph = {{30, 4}}};
  for (const Tensor& edge : edges.nonzero().unbind())
    variables.graph.push_back({edge[1].item<int64_t>(), edge[0].item<int64_t>()});
  const Tensor expected =
      torch::cat({edges | torch::eye(30, torch::kBool), (torch::arange(30) == 4).unsqueeze(1),
                  torch::ones({30, 1}, torch::kBool)},
                 1);
  for (const Conditional conditional :
       {Conditional::linear(), Conditional::mixture(3), Conditional::spline(4)}) {
    BayesNet network(variables, conditional);
    randomize_parameters(network, 0.2);
    EXPECT_TRUE(compute_dependency_mask(network).equal(expected));
  }
}

TEST_F(FactorizedTest, LearnsRareCategoryProbability) {
  const Tensor kind = (torch::arange(6000) % 200 == 0) + 2 * (torch::arange(6000) % 200 == 1);
  const Tensor x = torch::stack({kind, torch::randn(6000)}, 1);
  for (const char* name : {"made", "bayes-net"}) {
    const auto model = registry().recipe(name).build({.features = 2, .categories = {3, 0}});
    train(*model, {x}, {.epochs = 3});
    EXPECT_NEAR(to_double(model->log_prob_by_feature(x[0])[0].exp()), 0.005, 0.001) << name;
  }
}

TEST_F(FactorizedTest, FitsAllCellsOfContingencyTable) {
  const Tensor x = torch::cartesian_prod({torch::arange(3), torch::arange(2), torch::arange(2)});
  const Tensor counts = (3 * torch::rand(12)).exp();
  Made made({.features = 3, .categories = {3, 2, 2}}, Conditional::mixture(1), {{32}});
  train(made, {.x = x, .weight = counts}, {.epochs = 1000});
  EXPECT_TRUE(is_close(made.log_prob(x).exp() / (counts / counts.sum()), torch::ones(12), 0.02));
}

TEST_F(FactorizedTest, MadeDependsOnAllEarlierFeatures) {
  for (const std::vector<int64_t>& hidden : {std::vector<int64_t>{}, {24, 24}}) {
    Made made({6, 1}, Conditional::mixture(2), {hidden, Activation::kTanh});
    randomize_parameters(made);
    EXPECT_TRUE(compute_dependency_mask(made).equal(
        torch::cat({torch::ones({6, 6}).tril(), torch::ones({6, 1})}, 1) > 0));
  }
}

TEST_F(FactorizedTest, MixedModelsAreNormalizedAndMatchSamples) {
  const std::vector<int64_t> categories = {3, 0, 2, 4};
  const Tensor t = (torch::arange(2000, torch::kDouble) - 999.5) / 150;
  const Tensor grid =
      torch::cartesian_prod({torch::arange(3.0, t.options()), t.sinh(), torch::arange(2.0, t.options()),
                             torch::arange(4.0, t.options())});
  for (const std::shared_ptr<Model>& model :
       {registry().recipe("made", {{"hidden", "16"}}).build({4, 0, categories}),
        registry().recipe("bayes-net").build({4, 0, categories, {{3, 1}, {1, 0}, {2, 0}, {3, 2}}})}) {
    randomize_parameters(*model);
    save(*model, get_path("m.dgm"));
    const std::shared_ptr<Model> loaded = load(get_path("m.dgm"));
    loaded->to(torch::kDouble);
    const Tensor mass =
        (loaded->log_prob(grid).exp().view({3, -1, 2, 4}) * (t.cosh() / 150).view({-1, 1, 1})).detach();
    EXPECT_NEAR(to_double(mass.sum()), 1, kQuadratureTolerance);

    // The joint table of the categories and the real feature's sign. It is checked without and with evidence.
    const Tensor joint_table = mass.unflatten(1, {2, -1}).sum(2);
    const auto compute_frequencies = [](const Tensor& x) {
      const Tensor cell =
          ((x.select(1, 0) * 2 + (x.select(1, 1) > 0)) * 2 + x.select(1, 2)) * 4 + x.select(1, 3);
      return cell.to(torch::kLong).bincount({}, 48).view({3, 2, 2, 4}) / x.size(0);
    };
    EXPECT_TRUE(is_close(compute_frequencies(model->sample(100'000)), joint_table, 0.004));
    const Tensor conditioned =
        joint_table * (torch::arange(3) == 1).view({-1, 1, 1, 1}) * (torch::arange(4) == 2);
    EXPECT_TRUE(
        is_close(compute_frequencies(montecarlo::sample(*model, {.given = {{0, 1}, {3, 2}}}, 40'000).x),
                 conditioned / conditioned.sum(), 0.008));
  }
}

TEST_F(FactorizedTest, MixedModelsMatchAcrossBackends) {
  const std::vector<int64_t> categories = {0, 3, 2, 2, 0, 19};
  for (const std::shared_ptr<Model>& model : std::vector<std::shared_ptr<Model>>{
           std::make_shared<Made>(Variables{6, 0, categories}, Conditional::spline(3), NetworkOptions{{23}}),
           std::make_shared<BayesNet>(
               Variables{6, 0, categories, {{5, 0}, {0, 1}, {1, 2}, {2, 4}, {0, 4}}})}) {
    randomize_parameters(*model);
    model->to(torch::kDouble);
    const Tensor x = model->sample(71);
    const auto compute_results = [&] {
      const Tensor terms = model->log_prob_by_feature(x.requires_grad_());
      std::vector<Tensor> results =
          compute_gradients(terms.sin().sum() + model->log_prob(x).cos().sum(), collect_leaves(*model, {x}));
      results.push_back(
          model->log_prob_by_feature(make_matrix({{0, 3, 0, 0.5, 0, 0}, {0, 0, 0, 0, 0, -1}})).exp());
      results.push_back(model->log_prob(torch::eye(6).masked_fill(torch::eye(6) == 1, NAN)).isnan());
      results.push_back(terms);
      return results;
    };
    const std::vector<Tensor> expected = [&] {
      const PortableScope portable;
      return compute_results();
    }();
    for_each_simd_target([&] {
      const std::vector<Tensor> actual = compute_results();
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_TRUE(is_close(actual[i], expected[i], kTolerance64)) << i;
    });
  }
}

TEST_F(FactorizedTest, MadeWithoutHiddenLayersIsLogisticRegression) {
  const Tensor a = (torch::rand(20'000) < 0.3).to(torch::kFloat);
  const Tensor x = torch::stack({a, (torch::rand(20'000) < (3 * a - 1).sigmoid()).to(torch::kFloat)}, 1);
  const auto model = registry().recipe("made", {{"hidden", ""}}).build({2, 0, {2, 2}});
  train(*model, {x}, {.epochs = 30, .learning_rate = 0.02});
  EXPECT_TRUE(is_close(model->log_prob_by_feature(make_matrix({{0, 1}, {1, 1}})).exp(),
                       make_matrix({{0.7, 0.2689}, {0.3, 0.8808}}), 0.015));
}

TEST_F(FactorizedTest, ScalesDoNotUnderflowOrOverflow) {
  for (const Conditional conditional : {Conditional::mixture(2), Conditional::spline(3)}) {
    for (const double extreme : {-200, 200}) {
      const Tensor raw = torch::full({1, conditional.parameter_count(), 1}, extreme).requires_grad_();
      const Tensor log_prob = compute_log_density(conditional.get_score(), raw, torch::ones({1, 1})).sum();
      EXPECT_TRUE(is_all_finite(log_prob) && is_all_finite(compute_gradients(log_prob, {raw})[0]));
    }
    BayesNet network({2, 0, {}, {{0, 1}}}, conditional);
    EXPECT_EQ(train(network, {torch::ones({64, 2})}, {.epochs = 200, .learning_rate = 0.05}).skipped_steps,
              0);
    EXPECT_TRUE(is_all_finite(network.sample(10)));
  }
}

TEST_F(FactorizedTest, CycleErrorListsEdges) {
  Schema schema = make_real_schema(5);
  schema.graph = {{0, 1}, {1, 2}, {2, 3}, {3, 1}, {3, 4}};
  EXPECT_TRUE(throws_with_message([&] { TableModel(schema, registry().recipe("bayes-net")); },
                                  {"cycle", "x1 -> x2", "x2 -> x3", "x3 -> x1"}));
  EXPECT_TRUE(throws_with_message([] { BayesNet({2, 0, {}, {{1, 1}}}); }, {"cycle: 1 -> 1"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { BayesNet({2, 0, {}, {{0, 2}}}); }, {"child"}));
}

}  // namespace
}  // namespace dgm::test
