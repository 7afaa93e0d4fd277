// Tests of any-order and embedded-made against closed forms. tests/contract covers them with random weights.

#include <ATen/Parallel.h>
#ifndef DGM_NO_TORCHSCRIPT
#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>
#endif
#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

/// Returns rows of x0 ~ N(0, 1), x1 = 0.8 x0 + N(0, 0.36), and a bit that is 1 with probability sigmoid(2
/// x1).
Tensor sample_chain(int64_t row_count) {
  const Tensor z = torch::randn({2, row_count}, torch::kDouble);
  const Tensor second = 0.8 * z[0] + 0.6 * z[1];
  return torch::stack({z[0], second, (2 * second).sigmoid().bernoulli()}, 1);
}

/// Returns rows of x0 ~ N(0, 1), a bit, and x2, which copies x0 where the bit is 1 and is N(0, 1) elsewhere.
Tensor sample_copies(int64_t row_count) {
  const Tensor z = torch::randn({3, row_count}, torch::kDouble);
  return torch::stack({z[0], (z[1] > 0).to(torch::kDouble), at::where(z[1] > 0, z[0], z[2])}, 1);
}

using AnyOrderTest = Fixture;

TEST_F(AnyOrderTest, LearnsConditionalsInEveryDirectionFromIncompleteRows) {
  const Tensor x = sample_chain(6000);
  AnyOrder model({3, 0, {0, 0, 2}}, 3, {{32, 32}, Activation::kSilu});
  train(model, {x.masked_fill(torch::rand_like(x) < 0.3, NAN)}, {.epochs = 60, .learning_rate = 0.01});

  const Tensor filled = model.impute(make_matrix({{NAN, 1, NAN}, {-1, NAN, NAN}, {NAN, -1, NAN}}));
  EXPECT_TRUE(
      is_close(filled.to(torch::kDouble), make_matrix({{0.8, 1, 1}, {-1, -0.8, 0}, {-0.8, -1, 0}}), 0.06));
  const WeightedDraws draws = model.weighted_from_noise({.given = {{1, 1}}}, torch::randn({20'000, 6}));
  EXPECT_TRUE(is_close(draws.log_weight, torch::zeros(20'000), 0));
  EXPECT_NEAR(to_double(draws.x.select(1, 0).std()), 0.6, 0.05);
  EXPECT_NEAR(to_double(draws.x.select(1, 2).mean()), 1 / (1 + std::exp(-2)), 0.03);
  EXPECT_NEAR(to_double(model.log_prob(make_matrix({{NAN, 0.5, NAN}}))), -0.125 - std::log(2 * M_PI) / 2,
              0.1);
}

TEST_F(AnyOrderTest, ImputationIsUnbiasedWhenColumnIsMissingAtRandom) {
  const Tensor x = sample_chain(6000).slice(1, 0, 2);
  x.select(1, 0).masked_fill_(torch::rand(6000) < (2 * x.select(1, 1)).sigmoid(), NAN);
  ASSERT_LT(to_double(x.select(1, 0).nanmean()), -0.4);
  AnyOrder model({2}, 3, {{32, 32}, Activation::kSilu});
  train(model, {x}, {.epochs = 60, .learning_rate = 0.01});
  EXPECT_NEAR(to_double(model.impute(x).select(1, 0).mean()), 0, 0.1);
}

TEST_F(AnyOrderTest, TableImputationMatchesMeanOfDrawsAndIgnoresMarkers) {
  const Schema schema{{{.name = "amount", .values = {-999, 0}, .limits = {-50, 50}}, {"x"}}};
  TableModel model(schema, registry().recipe("any-order", {{"hidden", "8,8"}, {"components", "2"}}));
  randomize_parameters(model, 0.1);
  const Tensor row = make_matrix({{NAN, 0.7}});
  const Tensor draws =
      model.impute(row.expand({40'000, 2}), {}, torch::randn({40'000, model.noise_features()})).select(1, 0);
  const Tensor ordinary = draws.index({draws != -999});
  ASSERT_GT(to_double((draws == -999).sum()), 4000);
  ASSERT_GT(to_double((draws == 0).sum()), 4000);
  EXPECT_NEAR(to_double(model.impute(row)[0][0]), to_double(ordinary.mean()),
              4 * to_double(ordinary.std()) / 140);
}

class EmbeddedModelTest : public Fixture, public testing::WithParamInterface<const char*> {
 protected:
  static std::shared_ptr<Model> build_model(const Variables& variables) {
    return registry().recipe(GetParam(), {{"hidden", "24,24"}, {"components", "4"}}).build(variables);
  }
};

TEST_P(EmbeddedModelTest, SamplesCopyAnotherCell) {
  const auto model = build_model({3, 0, {0, 2, 0}});
  train(*model, {sample_copies(3000)}, {.epochs = 40, .learning_rate = 0.01});
  const std::vector<Tensor> x = model->sample(10'000).unbind(1);
  const Tensor is_copy = ((x[2] - x[0]).abs() < 0.005).to(torch::kDouble);
  EXPECT_GT(to_double(is_copy.index({x[1] == 1}).mean()), 0.9);
  EXPECT_LT(to_double(is_copy.index({x[1] == 0}).mean()), 0.05);
}

TEST_P(EmbeddedModelTest, FittedWarpIsNormalizedAndFindsNarrowPeak) {
  const auto model = build_model({1});
  const Tensor z = torch::randn({20'000, 1}, torch::kDouble);
  model->to(torch::kDouble);
  model->initialize(at::where(torch::rand_like(z) < 0.2, 1 + 0.02 * z, z), {});
  const Tensor grid = torch::linspace(-10, 10, 200'001, torch::kDouble);
  const Tensor mass = model->log_prob(grid.unsqueeze(1)).exp() * 1e-4;
  EXPECT_NEAR(to_double(mass.sum()), 1, kQuadratureTolerance);
  const double expected = 0.2 * 0.9973 + 0.8 * 0.12 * std::exp(-0.5) / std::sqrt(2 * M_PI);
  EXPECT_NEAR(to_double(mass.index({(grid - 1).abs() < 0.06}).sum()), expected, 0.03);
  EXPECT_NEAR(to_double(((model->sample(20'000) - 1).abs() < 0.06).sum()) / 20'000, expected, 0.03);
}

// The contract tests' subjects are not initialized on data that has copies.
TEST_P(EmbeddedModelTest, AnchoredModelAgreesAcrossBackendsAndSurvivesSaving) {
  const auto model = build_model({3, 0, {0, 2, 0}});
  const Tensor x = sample_copies(70);
  model->initialize(sample_copies(2000), {});
  randomize_parameters(*model, 0.1);
  model->to(torch::kDouble);
  const Tensor noise = torch::randn({70, 6}, torch::kDouble);
  const Tensor scores = model->log_prob(x).detach();
  const Tensor samples = model->from_noise(noise);
  ASSERT_GT(to_double(scores.max()), 0);
  {
    const PortableScope portable;
    EXPECT_TRUE(is_close(model->log_prob(x), scores, kTolerance64));
    EXPECT_TRUE(is_close(model->from_noise(noise), samples, kTolerance64));
  }
  expect_correct_gradients([&] { return model->training_score(x, {}, {make_generator(0)}).mean(); },
                           model->parameters());

  Evaluator evaluator(model);
  const Tensor row = torch::empty({3}, torch::kDouble);
  for (int64_t i = 0; i < 20; ++i) {
    EXPECT_NEAR(evaluator.log_prob({x[i].data_ptr<double>(), 3}), to_double(scores[i]), 1e-7);
    evaluator.from_noise({noise[i].data_ptr<double>(), 6}, {row.data_ptr<double>(), 3});
    EXPECT_TRUE(is_close(row, samples[i], kTolerance64));
  }
  save(*model, get_path("m.dgm"));
  EXPECT_TRUE(is_close(load(get_path("m.dgm"))->log_prob(x), scores, kTolerance64));
#ifndef DGM_NO_TORCHSCRIPT
  export_torchscript(*model, get_path("m.pt"));
  EXPECT_TRUE(is_close(torch::jit::load(get_path("m.pt")).forward({x}).toTensor(), scores, 1e-7));
#endif
}

TEST_P(EmbeddedModelTest, ShardedStepsMatchSingleThread) {
  const Tensor x = sample_chain(1000);
  const auto untrained = build_model({3, 0, {0, 0, 2}});
  untrained->to(torch::kDouble);
  const auto train_and_score = [&](int thread_count) {
    const int previous_count = at::get_num_threads();
    at::set_num_threads(thread_count);
    const std::shared_ptr<Model> model = clone_module(*untrained);
    train(*model, {x}, {.epochs = 3, .batch_size = 300});
    at::set_num_threads(previous_count);
    return model->log_prob(x);
  };
  EXPECT_TRUE(is_close(train_and_score(3), train_and_score(1), 1e-7));
}

INSTANTIATE_TEST_SUITE_P(All, EmbeddedModelTest, testing::Values("any-order", "embedded-made"),
                         [](const auto& test) { return test.index == 0 ? "any_order" : "embedded_made"; });

}  // namespace
}  // namespace dgm::test
