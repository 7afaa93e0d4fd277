#include "dgm/train/train.h"

#include "support/support.h"
#include "train/data/batches.h"

namespace dgm::test {
namespace {

using TrainTest = Fixture;

std::shared_ptr<Model> make_seeded_model(int64_t feature_count, int64_t context_count = 0,
                                         const std::string& hidden = "16") {
  const InitScope scope(0);
  return std::make_shared<TableModel>(make_real_schema(feature_count, context_count),
                                      registry().recipe("nsf", {{"hidden", hidden}, {"transforms", "2"}}));
}

struct ProgressRecorder : Callback {
  void on_check(Progress& progress) override { checks.push_back(progress); }
  std::vector<Progress> checks;
};

// The optimum of this objective is the weighted mean of the rows, plus 0.5.
TEST_F(TrainTest, MaximizesCustomObjectiveWithRowWeights) {
  DiagonalNormal model(1);
  const auto objective = [&](const Model& /*model*/, const Dataset& batch, const TrainingStep& /*step*/) {
    return -(model.mean() - batch.x - 0.5).square().sum(1);
  };
  const Dataset rows{.x = torch::tensor({0.0F, 1.0F}).repeat(100).unsqueeze(1),
                     .weight = torch::tensor({3.0F, 1.0F}).repeat(100)};
  train(model, rows, {.epochs = 1000, .batch_size = 200, .valid_fraction = 0, .objective = objective});
  EXPECT_NEAR(to_double(model.mean()), 0.75, 1e-3);

  GaussianMixture mixture(1);
  EXPECT_TRUE(throws_with_message<UsageError>([&] { train(mixture, rows, {.objective = objective}); },
                                              {"objective", "gradients"}));
}

TEST_F(TrainTest, HonorsOverrideInSubclassOfBuiltInModel) {
  struct PenalizedFlow : Flow {
    using Flow::Flow;
    Tensor training_score(const Tensor& x, const Tensor& /*context*/,
                          const TrainingStep& /*step*/) const override {
      return -(encode(x) - 3).square().sum(1);
    }
  };
  PenalizedFlow flow(elementwise(maps::Shift{}, {1}));
  const Tensor x = torch::zeros({20, 1});
  train(flow, {x}, {.epochs = 1000, .learning_rate = 0.1, .valid_fraction = 0});
  EXPECT_NEAR(to_double(flow.encode(x).mean()), 3, 0.01);
}

TEST_F(TrainTest, FusedStepMatchesAutogradWithCategories) {
  Dataset rows{.x = torch::randn({100, 3}, torch::kDouble),
               .context = torch::randn({100, 1}, torch::kDouble)};
  rows.x.select(1, 1).random_(4);
  rows.weight = torch::rand({100}, torch::kDouble);
  const Objective log_likelihood = [](const Model& model, const Dataset& batch,
                                      const TrainingStep& /*step*/) {
    return model.log_prob(batch.x, batch.context);
  };
  for (const char* name : {"nsf", "made"}) {
    const auto train_and_score = [&](const Objective& objective) {
      const InitScope scope(0);
      const auto model = registry().recipe(name, {{"hidden", "8"}}).build({3, 1, {0, 4, 0}});
      model->to(torch::kDouble);
      TrainOptions options{.epochs = 5, .valid_fraction = 0};
      options.objective = objective;
      train(*model, rows, options);
      return model->log_prob(rows.x, rows.context);
    };
    EXPECT_TRUE(is_close(train_and_score({}), train_and_score(log_likelihood), 1e-8)) << name;
  }
}

TEST_F(TrainTest, UsesTrainerOfModelSpec) {
  Recipe recipe = registry().recipe("gmm", {{"components", "1"}});
  const Dataset rows{torch::randn({200, 1})};
  EXPECT_EQ(train(*recipe.build({1}), rows).stop_reason, "EM converged");
  recipe.trainer = &get_gradient_trainer();
  EXPECT_EQ(train(*recipe.build({1}), rows, {.epochs = 2, .batch_size = 20, .valid_fraction = 0}).step, 20);
}

TEST_F(TrainTest, ReachesEntropyOfKnownDensity) {
  const auto sample_banana = [](int64_t row_count) {
    const Tensor z = torch::randn({2, row_count}, torch::kDouble);
    return torch::stack({z[0], z[0].square() + 0.5 * z[1]}, 1);
  };
  const auto model = make_seeded_model(2, 0, "32,32");
  train(*model, {sample_banana(4000)});
  const Tensor x = sample_banana(50'000);
  const Tensor a = x.select(1, 0);
  const Tensor true_log_prob =
      -(a.square() + (2 * (x.select(1, 1) - a.square())).square()) / 2 - std::log(2 * M_PI * 0.5);
  EXPECT_NEAR(to_double(model->log_prob(x).mean()), to_double(true_log_prob.mean()), 0.04);
}

TEST_F(TrainTest, SeedMakesTrainingReproducible) {
  const Tensor x = torch::randn({500, 3});
  const auto train_and_score = [&](uint64_t seed) {
    const auto model = make_seeded_model(3);
    train(*model, {x}, {.epochs = 3, .batch_size = 200, .valid_fraction = 0, .seed = seed});
    return model->log_prob(x);
  };
  EXPECT_TRUE(train_and_score(1).equal(train_and_score(1)));
  EXPECT_FALSE(train_and_score(1).equal(train_and_score(2)));
}

TEST_F(TrainTest, StopsEarlyAndRestoresBestWeights) {
  const auto model = make_seeded_model(3, 0, "64,64");
  const Tensor valid = torch::randn({200, 3}).exp();
  const auto recorder = std::make_shared<ProgressRecorder>();
  const Progress result = train(*model, {torch::randn({40, 3}).exp()},
                                {.patience = 10, .valid = {valid}, .callbacks = {recorder}});
  EXPECT_EQ(result.step, result.best_step + 10 * result.steps_per_epoch);
  EXPECT_GT(result.best_step, 0);
  for (const Progress& check : recorder->checks) EXPECT_GE(check.valid_loss, result.best_valid_loss);
  EXPECT_NEAR(-to_double(model->log_prob(valid).mean()), result.best_valid_loss.value_or(NAN), 1e-6);
}

TEST_F(TrainTest, RunsAllEpochsWithoutValidation) {
  const Progress result = train(*make_seeded_model(2), {torch::randn({100, 2})},
                                {.epochs = 7, .batch_size = 30, .patience = 1, .valid_fraction = 0});
  EXPECT_EQ(result.step, 7 * 4);
  EXPECT_FALSE(result.valid_loss);
}

TEST_F(TrainTest, StopsAtTimeLimit) {
  const Progress result = train(*make_seeded_model(2), {torch::randn({100, 2})},
                                {.epochs = 100'000'000, .max_seconds = 0.05, .valid_fraction = 0});
  EXPECT_TRUE(contains_all(result.stop_reason, {"time limit"}));
}

TEST_F(TrainTest, AppliesRowWeights) {
  const Tensor is_upper_mode = (torch::arange(2000) % 2).to(torch::kDouble);
  const Tensor x = (10 * is_upper_mode + torch::randn(2000)).unsqueeze(1);
  const auto model = make_seeded_model(1);
  train(*model, {.x = x, .weight = 3 - 2 * is_upper_mode});
  EXPECT_NEAR(to_double((model->sample(20'000) > 5).sum()) / 20'000, 0.25, 0.025);
}

TEST_F(TrainTest, AllModelsUseContextWithSingleFeature) {
  const Tensor c = (torch::arange(2000) % 2 * 2 - 1).to(torch::kDouble).unsqueeze(1);
  const Tensor x = 3 * c + 0.5 * torch::randn({2000, 1});
  for (const ModelSpec& spec : registry().models()) {
    TableModel model(make_real_schema(1, 1), registry().recipe(spec.name));
    train(model, {x, c}, {.epochs = 20});
    for (const double context_value : {-1, 1})
      EXPECT_NEAR(to_double(model.sample(4000, make_matrix({{context_value}})).mean()), 3 * context_value,
                  0.15)
          << spec.name;
  }
}

TEST_F(TrainTest, FitIsRobustToExtremeOutliers) {
  const Tensor x = torch::randn({1000, 2}, torch::kDouble);
  x[0][0] = 1e15;
  x[1][1] = -1e9;
  const auto model = make_seeded_model(2);
  train(*model, {x});
  EXPECT_NEAR(to_double(model->log_prob(torch::randn({20'000, 2})).mean()), -std::log(2 * M_PI * M_E), 0.06);
}

TEST_F(TrainTest, EpochVisitsEachRowOnce) {
  const StandardNormal model(1);
  const PreprocessedDataset rows({torch::arange(10.0).unsqueeze(1)}, model, nullptr, make_generator(0));
  const ProcessGroup single_process;
  BatchLoader batches(rows, model, 3, 0, single_process);
  const auto collect_epoch_rows = [&](int64_t step) {
    return torch::cat({batches.get_batch(step).rows.x, batches.get_batch(step + 1).rows.x,
                       batches.get_batch(step + 2).rows.x})
        .flatten();
  };
  const Tensor first_epoch = collect_epoch_rows(0);
  EXPECT_TRUE(std::get<0>(first_epoch.sort()).equal(torch::arange(10.0)));
  EXPECT_FALSE(collect_epoch_rows(3).equal(first_epoch));
  EXPECT_TRUE(collect_epoch_rows(0).equal(first_epoch));
}

TEST_F(TrainTest, RejectsInvalidData) {
  const auto model = make_seeded_model(2);
  const Tensor x = torch::randn({9, 2});
  EXPECT_TRUE(throws_with_message([&] { train(*model, {torch::randn({9, 3})}); }, {"[9, 2]", "[9, 3]"}));
  EXPECT_TRUE(throws_with_message([&] { train(*model, {.x = x, .weight = -torch::ones(9)}); }, {"negative"}));
  EXPECT_TRUE(throws_with_message([&] { train(*model, {x.slice(0, 0, 1)}); }, {"at least 2 rows"}));
  x[4][1] = INFINITY;
  EXPECT_TRUE(throws_with_message([&] { train(*model, {x}); }, {"not finite in row 4"}));
}

}  // namespace
}  // namespace dgm::test
