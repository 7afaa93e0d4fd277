#include "contract/subjects.h"

namespace dgm::test {
namespace {

using MixtureTest = Fixture;

constexpr std::array kCovarianceTypes = {Covariance::kFull, Covariance::kDiagonal, Covariance::kTied,
                                         Covariance::kSpherical};

std::shared_ptr<GaussianMixture> make_mixture(int64_t feature_count, MixtureOptions options,
                                              int64_t context_count = 0) {
  auto mixture = std::make_shared<GaussianMixture>(feature_count, context_count, options);
  mixture->to(torch::kDouble);
  return mixture;
}

/// Returns a mixture of two correlated components in three variables, of which `context_count` are context.
std::shared_ptr<GaussianMixture> make_reference_mixture(int64_t context_count = 0) {
  auto mixture = make_mixture(3 - context_count, {2}, context_count);
  mixture->assign(torch::tensor({0.3, 0.7}), make_matrix({{-1, 0, 2}, {1.5, 1, -1}}),
                  torch::stack({make_matrix({{1, 0.6, 0.2}, {0.6, 1, -0.3}, {0.2, -0.3, 0.8}}),
                                make_matrix({{0.5, -0.4, 0}, {-0.4, 2, 0.9}, {0, 0.9, 1}})}));
  return mixture;
}

struct LossRecorder : Callback {
  void on_check(Progress& progress) override { losses.push_back(progress.loss); }
  std::vector<double> losses;
};

/// Returns three overlapping clusters from a closed-form expression, so that other languages can reproduce
/// the data.
Tensor make_deterministic_rows() {
  const Tensor i = torch::arange(300, torch::kDouble);
  const Tensor a = (i * 1.7).sin() + (i * 0.37).cos();
  return torch::stack({a + 2 * (i % 3), 0.5 * a + (i * 2.9).sin() - 1.5 * (i % 3 == 1)}, 1);
}

// `expected` holds the first component's weight, mean and covariance from scikit-learn 1.9's
// GaussianMixture(3, reg_covar=0, tol=0, max_iter=10), initialized with equal weights, the first three rows
// as means, and unit precisions.
TEST_F(MixtureTest, EmMatchesScikitLearnFromSameInitialization) {
  const Tensor expected =
      make_matrix({{0.4021399226, 0.21312614317, -0.20903961738, 1.1378223668, 0.24702496749, 0.24702496749,
                    0.90587389273},
                   {0.51842113559, 0.47864457434, -0.66977248814, 1.2808371151, 0, 0, 1.523163243},
                   {0.33568644977, -0.018905836319, -0.039828610117, 1.0542665384, 0.55928928944,
                    0.55928928944, 0.84579072996},
                   {0.53592815215, 0.54047318592, -0.68153964163, 1.4350070971, 0, 0, 1.4350070971}});
  for (int64_t i = 0; i < std::ssize(kCovarianceTypes); ++i) {
    for_each_simd_target([&] {
      const auto mixture = make_mixture(2, {3, kCovarianceTypes[i]});
      mixture->assign(torch::ones(3), make_deterministic_rows().slice(0, 0, 3),
                      torch::eye(2).expand({3, 2, 2}));
      train(*mixture, {make_deterministic_rows()}, {.epochs = 10, .valid_fraction = 0});
      EXPECT_TRUE(is_close(torch::cat({mixture->weights().slice(0, 0, 1), mixture->means()[0],
                                       mixture->covariances()[0].flatten()}),
                           expected[i], kTolerance64));
    });
  }
}

TEST_F(MixtureTest, EmIsMonotonicWithMissingValuesWeightsAndVarianceFloor) {
  // The guarantee excludes components of a few rows, which are regularized.
  constexpr int64_t kRowCount = 3000;
  Tensor x = torch::randn({kRowCount, 7}, torch::kDouble).mm(torch::randn({7, 7}, torch::kDouble));
  x.select(1, 0).copy_((x.select(1, 0) > 0).to(torch::kDouble));
  x = x.masked_fill(torch::rand({kRowCount, 7}) < 0.1, NAN);
  for (const Covariance type : kCovarianceTypes) {
    const auto recorder = std::make_shared<LossRecorder>();
    train(*make_mixture(7, {5, type}), {.x = x, .weight = torch::rand(kRowCount)},
          {.epochs = 40, .valid_fraction = 0, .callbacks = {recorder}});
    ASSERT_EQ(recorder->losses.size(), 40);
    EXPECT_LT(to_double(torch::tensor(recorder->losses, torch::kDouble).diff().max()), 1e-12);
  }
}

TEST_F(MixtureTest, FusedEmMatchesPortableAtUnalignedSizes) {
  for (const auto& [row_count, feature_count] : {std::pair(37, 1), std::pair(257, 8), std::pair(700, 17)}) {
    const Dataset data{.x = torch::randn({row_count, feature_count}, torch::kDouble),
                       .weight = torch::rand(row_count)};
    for (const Covariance type : kCovarianceTypes) {
      const auto fit_and_score = [&] {
        const auto mixture = make_mixture(data.x.size(1), {3, type, 1, false});
        train(*mixture, data, {.epochs = 3, .valid_fraction = 0});
        const torch::NoGradGuard no_grad;
        return mixture->log_prob(data.x);
      };
      const Tensor fused = fit_and_score();
      const PortableScope portable;
      EXPECT_TRUE(is_close(fused, fit_and_score(), kTolerance64));
    }
  }
}

TEST_F(MixtureTest, MarginalsAndConditionalsMatchQuadrature) {
  const auto mixture = make_reference_mixture();
  const Tensor axis = torch::linspace(-10, 10, 401, torch::kDouble);
  const Tensor grid = torch::cartesian_prod({axis, torch::tensor({0.5}, torch::kDouble), axis});
  const Tensor mass = mixture->log_prob(grid).exp().detach() * 0.05 * 0.05;
  const Tensor mean = mass.matmul(grid) / mass.sum();
  const Tensor covariance = ((grid - mean) * mass.unsqueeze(1)).t().mm(grid - mean) / mass.sum();
  const Tensor row = make_matrix({{NAN, 0.5, NAN}});
  EXPECT_TRUE(is_close(mixture->log_prob(row)[0], mass.sum().log(), kTolerance64));
  EXPECT_TRUE(is_close(mixture->impute(row)[0], mean, kTolerance64));
  for (const Tensor& draws : {mixture->impute(row.expand({100'000, 3}), {}, torch::randn({100'000, 4})),
                              montecarlo::sample(*mixture, {.given = {{1, 0.5}}}, 100'000).x}) {
    EXPECT_TRUE(is_close(draws.mean(0), mean, 0.015));
    EXPECT_TRUE(is_close(draws.t().cov(), covariance, 0.015));
  }
  const Tensor x = torch::randn({5, 3}, torch::kDouble);
  EXPECT_TRUE(is_close(make_reference_mixture(1)->log_prob(x.slice(1, 1), x.slice(1, 0, 1)),
                       mixture->log_prob(x) - mixture->log_prob(x.index_fill(1, torch::tensor({1, 2}), NAN)),
                       kTolerance64));
}

// Missingness depends on the first feature, so a fit to the complete rows only would be biased.
TEST_F(MixtureTest, EmWithMissingValuesConvergesToStationaryPoint) {
  const auto reference = make_reference_mixture();
  const Tensor x = reference->sample(20'000);
  x.select(1, 2).masked_fill_((x.select(1, 0) > 1) & (torch::rand(20'000) < 0.8), NAN);
  x.select(1, 1).masked_fill_(torch::rand(20'000) < 0.3, NAN);
  const auto mixture = clone_module(*reference);
  train(*mixture, {x}, {.epochs = 150, .valid_fraction = 0});
  EXPECT_TRUE(is_close(mixture->means(), reference->means(), 0.03));
  for (const Tensor& gradient : compute_gradients(mixture->log_prob(x).mean(), mixture->parameters()))
    EXPECT_LT(to_double(gradient.abs().max()), 1e-6);
}

// The fused backend handles a frequent missingness pattern with its marginal distribution, and categories in
// the kernel.
TEST_F(MixtureTest, FusedMatchesPortableWithFrequentMissingPatternsAndCategories) {
  const Tensor kind = torch::randint(3, {900, 1}, torch::kDouble);
  const Tensor x = at::cat({torch::randn({900, 3}, torch::kDouble).cumsum(1) + 2 * kind, kind}, 1);
  x.slice(0, 0, 300).select(1, 1).fill_(NAN);
  x.slice(0, 200, 420).select(1, 0).fill_(NAN);
  x.slice(0, 0, 900, 7).select(1, 3).fill_(NAN);
  for (const Covariance type : {Covariance::kFull, Covariance::kDiagonal}) {
    const auto fit_and_score = [&] {
      GaussianMixture model({4, 0, {0, 0, 0, 3}}, {.components = 3, .covariance = type});
      model.to(torch::kDouble);
      train(model, {x}, {.epochs = 5, .valid_fraction = 0});
      return model.log_prob(x).detach();
    };
    const Tensor fused = fit_and_score();
    const PortableScope portable;
    EXPECT_TRUE(is_close(fused, fit_and_score(), kTolerance64));
  }
}

TEST_F(MixtureTest, FusedMatchesPortableWithManyMissingPatterns) {
  const Tensor x = torch::randn({500, 7}, torch::kDouble).cumsum(1);
  x.select(1, 6).gt_(0);
  x.masked_fill_(torch::rand_like(x) < 0.35, NAN);
  const auto fit_and_score = [&] {
    GaussianMixture model({7, 0, {0, 0, 0, 0, 0, 0, 2}}, {.components = 9});
    model.to(torch::kDouble);
    train(model, {x, {}, torch::arange(500) % 3 + 0.5}, {.epochs = 3, .valid_fraction = 0});
    const torch::NoGradGuard no_grad;
    return model.log_prob(x);
  };
  const Tensor expected = (PortableScope(), fit_and_score());
  for_each_simd_target([&] { EXPECT_TRUE(is_close(fit_and_score(), expected, kTolerance64)); });
}

TEST_F(MixtureTest, SelectsAndSavesComponentCount) {
  const Tensor x = torch::randn({3000, 2}) +
                   9 * torch::eye(2).repeat({1500, 1}) * (torch::arange(3000) % 4 / 2).floor().unsqueeze(1);
  for (const std::optional<double> fraction : {std::optional<double>(), std::optional(0.0)}) {
    TableModel model(make_real_schema(2), registry().recipe("gmm"));
    train(model, {x}, {.valid_fraction = fraction});
    save(model, get_path("m.dgm"));
    EXPECT_EQ(load(get_path("m.dgm"))->latent_features(), 3);
    EXPECT_TRUE(is_close(clone_module(model)->log_prob(x), model.log_prob(x), 0));
    EXPECT_NEAR(model.inner().as<GaussianMixture>()->bic().value_or(0),
                17 * std::log(3000) - 2 * to_double(model.log_prob(x).sum()), 0.05);
  }
}

TEST_F(MixtureTest, ValidationOutlierDoesNotAffectComponentCount) {
  const auto sample_clusters = [](int64_t row_count) {
    return (torch::randn(row_count) + 9 * (torch::arange(row_count) % 3)).unsqueeze(1);
  };
  const Tensor valid = sample_clusters(200);
  valid[0].fill_(9999);
  GaussianMixture mixture(1);
  train(mixture, {sample_clusters(2000)}, {.valid = {valid}});
  EXPECT_EQ(mixture.components(), 3);
}

TEST_F(MixtureTest, LearnsConditionalDensityOfRareContextCategory) {
  const Tensor c = (torch::arange(5000) % 100 == 0).to(torch::kDouble).unsqueeze(1);
  const Tensor x = 6 * c + 0.5 * torch::randn({5000, 1});
  for (const int64_t components : {1, 2}) {
    const auto mixture = make_mixture(1, {components}, 1);
    train(*mixture, {x, c});
    const Tensor samples = mixture->sample(5000, make_matrix({{1}}));
    EXPECT_NEAR(to_double(samples.mean()), 6, 0.2);
    EXPECT_NEAR(to_double(samples.std()), 0.5, 0.1);
  }
}

TEST_F(MixtureTest, DiagonalMatchesFullCovarianceWithMissingValues) {
  const auto diagonal = make_mixture(3, {2, Covariance::kDiagonal});
  randomize_parameters(*diagonal);
  const auto full = make_mixture(3, {});
  for (const auto& mixture : {full, diagonal})
    mixture->assign(diagonal->weights(), diagonal->means(), diagonal->covariances());
  const Tensor x = torch::randn({200, 3}).masked_fill(torch::rand({200, 3}) < 0.3, NAN);
  const Tensor noise = torch::randn({200, 4});
  EXPECT_TRUE(is_close(diagonal->log_prob(x), full->log_prob(x), kTolerance64));
  EXPECT_TRUE(is_close(diagonal->impute(x, {}, noise), full->impute(x, {}, noise), kTolerance64));
  for (const auto& mixture : {diagonal, full}) train(*mixture, {x}, {.epochs = 1, .valid_fraction = 0});
  EXPECT_TRUE(is_close(diagonal->covariances().diagonal(0, 1, 2), full->covariances().diagonal(0, 1, 2),
                       kTolerance64));
}

TEST_F(MixtureTest, FitIsScaleInvariant) {
  const Tensor x = (make_reference_mixture()->sample(500) * 4).round();
  const Tensor scales = torch::tensor({1e-7, 3.0, 1e9}, torch::kDouble);
  const auto fit_and_score = [](const Tensor& rows) {
    const auto mixture = make_mixture(3, {6});
    train(*mixture, {rows});
    return mixture->log_prob(rows);
  };
  EXPECT_TRUE(is_close(fit_and_score(x * scales) + scales.log().sum(), fit_and_score(x), 1e-7));
}

TEST_F(MixtureTest, ComponentVarianceIsAtLeastRoundingVariance) {
  const auto mixture = make_mixture(1, {12});
  train(*mixture, {torch::randn({2000, 1}).round() / 10});
  EXPECT_GE(to_double(mixture->covariances().min()), 0.01 / 12 * (1 - 1e-5));
}

TEST_F(MixtureTest, VarianceFloorPreservesNarrowModesAndRareFlags) {
  const Tensor start = (2.6e6 * torch::rand(2000, torch::kDouble)).round();
  const Tensor flag = (torch::arange(2000) % 32 == 0).to(torch::kDouble);
  const auto fit_and_sample = [](const Tensor& x, const char* components, const Query& query = {}) {
    TableModel model(make_real_schema(x.size(1)), registry().recipe("gmm", {{"components", components}}));
    train(model, {x});
    return montecarlo::sample(model, query, 5000).x;
  };
  const Tensor times = fit_and_sample(torch::stack({start, start + 60 + 5 * torch::randn(2000)}, 1), "1");
  EXPECT_NEAR(to_double(times.diff().std()), 5, 0.3);
  const Tensor peaks = fit_and_sample(
      (100 * (torch::arange(2000) % 2) + 1e-3 * torch::randn(2000, torch::kDouble)).unsqueeze(1), "2");
  EXPECT_NEAR(to_double(peaks.masked_select(peaks > 50).std()), 1e-3, 1e-4);
  const Tensor flagged =
      fit_and_sample(torch::stack({flag, 10 * flag + torch::randn(2000)}, 1), "1", {.given = {{0, 1}}});
  EXPECT_NEAR(to_double(flagged.select(1, 1).mean()), 10, 0.4);
}

TEST_F(MixtureTest, SingleComponentMatchesSampleMomentsInFloat32) {
  GaussianMixture offset(1, 0, {1});
  train(offset, {make_matrix({{20000}, {20001}, {20002}})});
  EXPECT_EQ(to_double(offset.means()), 20001);
  EXPECT_NEAR(to_double(offset.covariances()), 2.0 / 3, 1e-6);
  GaussianMixture weighted(1, 0, {1});
  train(weighted, {.x = make_matrix({{0}, {10}}), .weight = torch::tensor({3.0, 1.0})});
  EXPECT_NEAR(to_double(weighted.means()), 2.5, 1e-6);
  EXPECT_NEAR(to_double(weighted.covariances()), 18.75, 1e-4);
}

TEST_F(MixtureTest, DuplicateRowsRetainWeightAndSamplesAreShuffled) {
  GaussianMixture mixture(1, 0, {2});
  train(mixture, {torch::cat({torch::linspace(-1, 1, 45), torch::full({5}, 20.0)}).unsqueeze(1)});
  EXPECT_TRUE(is_close(std::get<0>(mixture.weights().sort()), torch::tensor({0.1, 0.9}), 1e-6));
  EXPECT_NEAR(to_double((mixture.sample(10'000).slice(0, 0, 100) > 10).sum()), 10, 9);
}

TEST_F(MixtureTest, CollinearColumnsAndOutliersGiveFiniteResults) {
  const Tensor collinear = torch::arange(1, 21, torch::kDouble).outer(torch::arange(1, 4, torch::kDouble));
  const Tensor with_outlier = torch::randn({500, 3}, torch::kDouble);
  with_outlier[0].fill_(1e12);
  for (const Tensor& x : {collinear, 1e6 * collinear, with_outlier}) {
    for (const int64_t components : {0, 1, 3, 30}) {
      GaussianMixture mixture(3, 0, {components});
      train(mixture, {x});
      EXPECT_TRUE(is_all_finite(mixture.log_prob(x)) && is_all_finite(mixture.sample(100)));
    }
  }
}

TEST_F(MixtureTest, GradientTrainingMatchesEmLikelihood) {
  const Tensor x = make_reference_mixture()->sample(3000);
  const auto em_model = make_mixture(3, {2});
  const auto gradient_model = make_mixture(3, {.components = 2, .use_gradients = true});
  train(*em_model, {x});
  train(*gradient_model, {x}, {.epochs = 40, .valid_fraction = 0});
  EXPECT_NEAR(to_double(gradient_model->log_prob(x).mean()), to_double(em_model->log_prob(x).mean()), 2e-3);
}

TEST_F(MixtureTest, EmStopsAtTimeLimit) {
  const auto mixture = make_mixture(2, {});
  EXPECT_TRUE(contains_all(train(*mixture, {torch::randn({99, 2})},
                                 {.epochs = 100'000'000, .max_seconds = 0.02, .valid_fraction = 0})
                               .stop_reason,
                           {"time limit"}));
  EXPECT_TRUE(mixture->is_initialized());
}

}  // namespace
}  // namespace dgm::test
