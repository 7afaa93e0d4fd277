#include "support/support.h"

namespace dgm::test {
namespace {

using TableModelTest = Fixture;

Recipe make_small_nsf_recipe() { return registry().recipe("nsf", {{"hidden", "16"}, {"transforms", "2"}}); }

TEST_F(TableModelTest, ScaleIgnoresOutliers) {
  const Tensor x = 5 + 2 * torch::randn({4000, 1}, torch::kDouble);
  x.slice(0, 0, 20).fill_(1e12);
  Standardize standardize(1);
  standardize.initialize(Direction::kInverse, x, {});
  EXPECT_NEAR(to_double(standardize.center()), 5, 0.15);
  EXPECT_NEAR(to_double(standardize.scale()), 2, 0.15);
}

TEST_F(TableModelTest, NearlyConstantColumnHasNonzeroScale) {
  const Tensor x = torch::zeros({100, 1}, torch::kDouble);
  x[3] = 1e-9;
  Standardize standardize(1);
  standardize.initialize(Direction::kInverse, x, {});
  EXPECT_NEAR(to_double(standardize.scale()), 1e-9, 0.5e-9);
}

TEST_F(TableModelTest, DataDependentInitRunsOnceAcrossSaveAndLoad) {
  TableModel model(make_real_schema(1), make_small_nsf_recipe());
  model.initialize(make_matrix({{0}, {2}}), {});
  const Tensor expected = model.log_prob(make_matrix({{1}}));
  save(model, get_path("m.dgm"));
  const std::shared_ptr<Model> loaded = load(get_path("m.dgm"));
  loaded->train();
  loaded->initialize(make_matrix({{100}, {104}}), {});
  loaded->log_prob(make_matrix({{100}, {104}}));
  EXPECT_TRUE(is_close(loaded->log_prob(make_matrix({{1}})), expected, 0));
}

TEST_F(TableModelTest, ResolvesDifferencesBelowFloat32Precision) {
  const Tensor x = 1.126e9 + 0.01 * torch::randn({2000, 1}, torch::kDouble);
  TableModel model(make_real_schema(1), make_small_nsf_recipe());
  train(model, {x}, {.epochs = 10});
  model.to(torch::kFloat);
  EXPECT_NEAR(to_double(model.log_prob(x).mean()), -0.5 * std::log(2 * M_PI * M_E * 1e-4), 0.05);
  EXPECT_NEAR(to_double((model.sample(4000) - 1.126e9).std()), 0.01, 0.001);
}

TEST_F(TableModelTest, RescalingShiftsLogProbByLogJacobian) {
  const Tensor x = torch::randn({300, 2}, torch::kDouble).exp();
  std::vector<Tensor> scores;
  for (const double unit : {1.0, 1024.0}) {
    const InitScope scope(0);
    TableModel model(make_real_schema(2), make_small_nsf_recipe());
    train(model, {x * unit}, {.epochs = 3});
    scores.push_back(model.log_prob(x * unit) + 2 * std::log(unit));
  }
  EXPECT_TRUE(is_close(scores[0], scores[1], kTolerance32));
}

TEST_F(TableModelTest, AllModelsPreserveConstantColumn) {
  const Tensor x =
      torch::stack({torch::arange(60, torch::kDouble), torch::full({60}, 0.1, torch::kDouble)}, 1);
  for (const ModelSpec& spec : registry().models()) {
    SCOPED_TRACE(spec.name);
    TableModel model({infer_columns({"i", "tenth"}, x), {}}, registry().recipe(spec.name));
    train(model, {x}, {.epochs = 3});
    EXPECT_TRUE(is_all_finite(model.log_prob(x)) && is_all_finite(model.log_prob(x.to(torch::kFloat))));
    EXPECT_TRUE(is_close(model.sample(60).select(1, 1), x.select(1, 1), 0));
    EXPECT_EQ(to_double(model.log_prob(make_matrix({{3, 0.2}}))), -INFINITY);
  }
}

TEST_F(TableModelTest, TailLogProbIsFiniteAndDecreasing) {
  TableModel model(make_real_schema(2), make_small_nsf_recipe());
  randomize_parameters(model);
  const Tensor scores = model.log_prob(make_matrix({{1e3, 0}, {1e30, 0}, {1e300, -1e300}}));
  EXPECT_TRUE(is_all_finite(scores));
  EXPECT_LT(to_double(scores.diff().max()), 0);
}

TEST(MappingTest, ObservedTargetOfOneToOneMappingDeterminesSource) {
  const Schema schema{.features = {Column::make_text("name", {"a", "b", "c"}),
                                   Column::make_text("code", {"p", "q", "r"}),
                                   {"x"}},
                      .relations = {{Relation::Kind::kMapping, 1, {0}, {2, 0, 1}}}};
  TableModel model(schema, registry().recipe("any-order", {{"hidden", "8"}}));
  randomize_parameters(model);
  const Tensor filled = model.impute(make_matrix({{NAN, 0, NAN}, {1, NAN, NAN}}));
  EXPECT_TRUE(is_close(filled[0], filled[1], kTolerance32));
  EXPECT_TRUE(is_close(filled.slice(1, 0, 2), make_matrix({{1, 0}, {1, 0}}), 0));
}

}  // namespace
}  // namespace dgm::test
