#include <set>

#include "support/support.h"
#include "train/data/holdout.h"

namespace dgm::test {
namespace {

using EnsembleTest = Fixture;

std::shared_ptr<TableModel> train_auto_model(const Tensor& x, const TrainOptions& options = {},
                                             const Settings& settings = {}) {
  const InitScope init_scope(0);
  auto model = std::make_shared<TableModel>(make_real_schema(x.size(1)), registry().recipe("auto", settings));
  train(*model, {x}, options);
  return model;
}

/// Returns samples of the banana distribution with a log-normal first column, and their log-densities.
std::pair<Tensor, Tensor> sample_banana(int64_t row_count) {
  const Tensor z = torch::randn({row_count, 2}, torch::kDouble);
  const Tensor a = z.select(1, 0);
  return {torch::stack({a.exp(), a.square() + 0.3 * z.select(1, 1)}, 1),
          -z.square().sum(1) / 2 - std::log(2 * M_PI * 0.3) - a};
}

TEST_F(EnsembleTest, ApproximatesTrueDensityAndSavesSelection) {
  const auto model = train_auto_model(sample_banana(1500).first);
  const auto [x, true_log_prob] = sample_banana(5000);
  EXPECT_NEAR(to_double(model->log_prob(x).mean()), to_double(true_log_prob.mean()), 0.08);

  save(*model, get_path("m.dgm"));
  const std::shared_ptr<Model> loaded = load(get_path("m.dgm"));
  EXPECT_TRUE(is_close(loaded->log_prob(x), model->log_prob(x), 0));
  EXPECT_TRUE(is_close(clone_module(*model)->log_prob(x), model->log_prob(x), 0));
  EXPECT_EQ(loaded->as<TableModel>()->history.size(), 2);
}

TEST_F(EnsembleTest, ScoreOfIncompleteRowMatchesQuadrature) {
  const auto model = train_auto_model(sample_banana(600).first);
  const Tensor a = torch::tensor({0.1, 0.5, 1.0, 3.0}, torch::kDouble);
  const Tensor b = torch::linspace(-10, 20, 3001, torch::kDouble);
  const Tensor expected =
      model->log_prob(torch::cartesian_prod({a, b})).view({4, -1}).logsumexp(1) + std::log(0.01);
  const Tensor scores = model->compute_observed_log_prob(torch::stack({a, a * std::nan("")}, 1));
  EXPECT_LT(to_double((scores - expected).abs().max()), 0.1);
}

TEST_F(EnsembleTest, MixtureMemberIsGaussianInOriginalUnits) {
  const Tensor x = sample_banana(600).first;
  const auto model = train_auto_model(x, {.valid = {x}}, {{"members", "gmm components=1"}});
  ASSERT_GT(to_double(model->columns().scaler()->skew().abs().max()), 0.5);
  const FullNormal normal(x.mean(0), x.t().cov(0));
  EXPECT_TRUE(is_close(model->log_prob(x), normal.log_prob(x), 1e-3));
}

TEST_F(EnsembleTest, OutlierMassIsBoundedAcrossHoldoutSplits) {
  const Tensor x = torch::randn({200, 1}, torch::kDouble);
  x[0] = 1e9;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    const auto model = train_auto_model(x, {.epochs = 20, .seed = seed});
    EXPECT_LT(to_double((model->sample(2000).abs() > 10).sum()), 100) << seed;
  }
}

TEST_F(EnsembleTest, MixtureMemberIsNormalizedOverManyCategories) {
  const auto ensemble = registry().recipe("auto", {{"members", "gmm"}}).build({1, 0, {200}});
  randomize_parameters(*ensemble);
  ensemble->to(torch::kDouble);
  EXPECT_NEAR(to_double(ensemble->log_prob(torch::arange(200).unsqueeze(1)).exp().sum()), 1, kTolerance64);
}

TEST_F(EnsembleTest, SeedMakesTrainingReproducible) {
  const Tensor x = sample_banana(300).first;
  const auto train_and_score = [&](uint64_t seed) {
    return train_auto_model(x, {.epochs = 10, .seed = seed})->log_prob(x);
  };
  EXPECT_TRUE(is_close(train_and_score(1), train_and_score(1), 0));
  EXPECT_FALSE(is_close(train_and_score(1), train_and_score(2), 1e-4));
}

TEST_F(EnsembleTest, RequiresValidationRowsAndStopsAtTimeLimit) {
  const Tensor x = sample_banana(300).first;
  EXPECT_TRUE(
      throws_with_message<UsageError>([&] { train_auto_model(x, {.valid_fraction = 0}); }, {"validation"}));
  EXPECT_TRUE(throws_with_message<UsageError>([&] { train_auto_model(x, {}, {{"members", "auto; nsf"}}); },
                                              {"cannot be part"}));
  TableModel model(make_real_schema(2), registry().recipe("auto"));
  const Progress result = train(model, {x}, {.epochs = 1'000'000, .patience = 1'000'000, .max_seconds = 0.3});
  // Without the time limit, each network would run 1,000,000 epochs, because early stopping never triggers.
  ASSERT_FALSE(result.curves.empty());
  for (const LearningCurve& curve : result.curves)
    EXPECT_LT(curve.points.back().epoch, 100'000) << curve.model;
  EXPECT_TRUE(is_all_finite(model.log_prob(x)));
}

TEST_F(EnsembleTest, DropsLosingCandidateAfterFirstRound) {
  struct PlanRecorder : Callback {
    void on_member_check(const std::string& member, const Progress& progress) override {
      planned_steps[member.substr(0, member.find(' '))].insert(progress.total_steps);
    }
    std::map<std::string, std::set<int64_t>> planned_steps;
  };
  const auto recorder = std::make_shared<PlanRecorder>();
  train_auto_model(sample_banana(1500).first, {.callbacks = {recorder}},
                   {{"members", "made hidden= components=1; nsf transforms=2 hidden=16"}});
  EXPECT_EQ(recorder->planned_steps["made"].size(), 1);
  EXPECT_EQ(recorder->planned_steps["nsf"].size(), 3);
}

TEST_F(EnsembleTest, WideTableGetsLowRankGaussianThatImputesExactly) {
  const Tensor loadings = torch::randn({3, 220}, torch::kDouble);
  const Tensor x =
      torch::randn({700, 3}, torch::kDouble).mm(loadings) + torch::randn({700, 220}, torch::kDouble);
  const auto model = train_auto_model(x.slice(0, 0, 400));
  const Tensor covariance = loadings.t().mm(loadings) + torch::eye(220);
  const Tensor test_rows = x.slice(0, 400);
  // Estimating 1100 parameters from 400 rows costs about 1100 / 800 nats.
  EXPECT_NEAR(to_double((model->log_prob(test_rows) -
                         FullNormal(torch::zeros({220}, torch::kDouble), covariance).log_prob(test_rows))
                            .mean()),
              -1.4, 1);
  const Tensor incomplete = test_rows.clone();
  incomplete.select(1, 0).fill_(NAN);
  const Tensor precision = covariance.inverse()[0];
  const Tensor expected = -test_rows.slice(1, 1).mv(precision.slice(0, 1)) / precision[0];
  EXPECT_LT(to_double((model->impute(incomplete).select(1, 0) - expected).std()), 0.2);
}

TEST_F(EnsembleTest, ImputerOutsideMixtureIsTrainedAndSaved) {
  const Tensor x = sample_banana(1500).first;
  const auto model = train_auto_model(
      x, {}, {{"members", "nsf transforms=2 hidden=16"}, {"imputer", "any-order hidden=24,24"}});
  const Tensor row = make_matrix({{std::exp(1.0), NAN}});
  EXPECT_NEAR(to_double(model->impute(row)[0][1]), 1, 0.2);
  save(*model, get_path("m.dgm"));
  for (const std::shared_ptr<Model>& copy :
       {load(get_path("m.dgm")), std::shared_ptr<Model>(clone_module(*model))}) {
    EXPECT_EQ(get_inner_model(*copy).as<Ensemble>()->imputer()->recipe()->model, "any-order");
    EXPECT_TRUE(is_close(copy->impute(row), model->impute(row), 0));
  }
  EXPECT_TRUE(throws_with_message<UsageError>([&] { train_auto_model(x, {}, {{"imputer", "nsf"}}); },
                                              {"imputer", "nsf"}));
}

TEST_F(EnsembleTest, BayesNetMemberLearnsAndSavesItsGraph) {
  const Tensor x = at::cat({sample_banana(1000).first, torch::randn({1000, 1}, torch::kDouble)}, 1);
  const auto model = train_auto_model(x, {.epochs = 2}, {{"members", "bayes-net"}});
  save(*model, get_path("m.dgm"));
  const std::shared_ptr<Model> loaded = load(get_path("m.dgm"));
  EXPECT_EQ(get_inner_model(*loaded).as<Ensemble>()->members().front()->variables().graph,
            (std::vector<Edge>{{0, 1}}));
  EXPECT_TRUE(is_close(loaded->log_prob(x), model->log_prob(x), 0));
}

TEST_F(EnsembleTest, SamplesOfSparseTableAreUnbiasedWhenMissingAtRandom) {
  const Tensor z = torch::randn({3000, 4}, torch::kDouble);
  const Tensor x = z.slice(1, 3) + 0.5 * z * (torch::arange(4) < 3);
  x.slice(1, 0, 3).masked_fill_(torch::rand({3000, 3}) < (0.5 + 1.5 * x.slice(1, 3)).sigmoid(), NAN);
  ASSERT_GT(to_double(x.isnan().any(1).sum()), 2100);
  EXPECT_TRUE(is_close(train_auto_model(x)->sample(20'000).mean(0), torch::zeros({4}, torch::kDouble), 0.1));
}

TEST_F(EnsembleTest, HoldoutKeepsDuplicateRowsInSameSplit) {
  const Tensor x = torch::randn({200, 2}, torch::kDouble).repeat({5, 1});
  const Holdout holdout = split_holdout({x}, make_real_schema(2).features, 100, make_generator(0));
  EXPECT_NEAR(holdout.valid_indices.size(0), 100, 5);
  EXPECT_EQ(holdout.train_indices.size(0) + holdout.valid_indices.size(0), 1000);
  EXPECT_FALSE(at::isin(holdout.valid_indices % 200, holdout.train_indices % 200).any().item<bool>());
}

TEST_F(EnsembleTest, HoldoutSplitsCoincidentalDuplicatesRandomly) {
  const Tensor x = torch::randint(4, {1000, 1}, torch::kDouble);
  const Holdout holdout = split_holdout({x}, infer_columns({"die"}, x), 100, make_generator(0));
  EXPECT_EQ(std::get<0>(at::_unique(x.index({holdout.valid_indices}))).numel(), 4);
  EXPECT_EQ(std::get<0>(at::_unique(x.index({holdout.train_indices}))).numel(), 4);
}

}  // namespace
}  // namespace dgm::test
