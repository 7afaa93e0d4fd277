#include "support/support.h"

namespace dgm::test {
namespace {

using DistributionsTest = Fixture;

Tensor make_vector(const std::vector<double>& values) { return torch::tensor(values, torch::kDouble); }

TEST_F(DistributionsTest, NormalsMatchClosedForms) {
  const Tensor mean = make_vector({1, -2});
  const Tensor covariance = make_matrix({{4, 1.2}, {1.2, 1}});
  const Tensor x = torch::randn({6, 2}, torch::kDouble);
  const auto compute_expected = [&](const Tensor& matrix) {
    return -((x - mean).mm(matrix.inverse()) * (x - mean)).sum(1) / 2 - (2 * M_PI * matrix).logdet() / 2;
  };
  const FullNormal full(mean, covariance);
  EXPECT_TRUE(is_close(full.log_prob(x), compute_expected(covariance), kTolerance64));
  EXPECT_TRUE(is_close(clone_module(full)->covariance(), covariance, kTolerance64));
  EXPECT_TRUE(is_close(full.mean(), mean, kTolerance64));
  EXPECT_TRUE(is_close(full.sample(50'000).t().cov(), covariance, 0.03));
  EXPECT_TRUE(is_close(DiagonalNormal(mean, make_vector({2, 0.5})).log_prob(x),
                       compute_expected(make_vector({4, 0.25}).diag()), kTolerance64));
}

TEST_F(DistributionsTest, StudentTMatchesCauchyAndNormalLimits) {
  const Tensor x = make_matrix({{0}, {1.5}, {-3}});
  const StudentT cauchy(make_vector({1}));
  EXPECT_TRUE(is_close(cauchy.log_prob(x), -(M_PI * (1 + x.square())).log().squeeze(1), kTolerance64));
  EXPECT_NEAR(to_double((cauchy.sample(100'000) > 10).sum()) / 100'000, 0.5 - std::atan(10) / M_PI, 0.002);
  EXPECT_TRUE(
      is_close(StudentT(torch::full({1}, 1e7)).log_prob(x), StandardNormal(1).log_prob(x), kTolerance32));
}

TEST_F(DistributionsTest, UniformSupportIsClosedInterval) {
  const Uniform uniform(make_vector({0, -1}), make_vector({2, 3}));
  EXPECT_TRUE(is_close(uniform.log_prob(make_matrix({{0, 3}, {1, 0}, {2.1, 0}})).exp(),
                       make_vector({0.125, 0.125, 0}), kTolerance64));
  EXPECT_TRUE(is_all_finite(uniform.log_prob(uniform.from_noise(make_matrix({{40, -40}, {-40, 40}})))));
  EXPECT_TRUE(
      is_close(clone_module(uniform)->sample(50'000).var(0), make_vector({4.0 / 12, 16.0 / 12}), 0.01));
}

TEST_F(DistributionsTest, DiscreteSampleFrequenciesMatchProbabilities) {
  const Tensor p = make_vector({0, 0.2, 0.7, 0.1, 0});
  const Categorical categorical(p.log());
  EXPECT_TRUE(is_close(categorical.log_prob(make_matrix({{0}, {2}, {3}, {1.5}, {-1}, {9}})).exp(),
                       make_vector({0, 0.7, 0.1, 0, 0, 0}), kTolerance64));
  EXPECT_TRUE(
      is_close(categorical.sample(50'000).squeeze(1).to(torch::kLong).bincount({}, 5) / 50'000.0, p, 0.006));
  EXPECT_TRUE(is_close(categorical.from_noise(make_matrix({{-9}, {9}})), make_matrix({{1}, {3}}), 0));

  const Bernoulli bernoulli(p.logit());
  EXPECT_TRUE(
      is_close(clone_module(bernoulli)->log_prob(make_matrix({{0, 1, 0, 0, 0}, {0, 2, 0, 0, 0}})).exp(),
               make_vector({0.2 * 0.3 * 0.9, 0}), kTolerance64));
  EXPECT_TRUE(is_close(bernoulli.sample(50'000).mean(0), p, 0.006));
}

TEST_F(DistributionsTest, MixtureSamplePrefixIsUnbiased) {
  const auto make_component = [](double mean) {
    return std::make_shared<DiagonalNormal>(make_vector({mean}), make_vector({1}));
  };
  Mixture mixture({make_component(-10), make_component(10)}, make_vector({0.25, 0.75}).log());
  EXPECT_NEAR(to_double(mixture.log_prob(make_matrix({{10}}))), std::log(0.75 / std::sqrt(2 * M_PI)),
              kTolerance64);
  EXPECT_NEAR(to_double((mixture.sample(10'000).slice(0, 0, 100) > 0).sum()), 75, 15);

  const Tensor x = torch::randn({2000, 1}) + 18 * (torch::arange(2000) % 2).unsqueeze(1) - 9;
  train(mixture, {x}, {.epochs = 30, .learning_rate = 0.05, .weight_decay = 0, .valid_fraction = 0});
  EXPECT_TRUE(is_close(clone_module(mixture)->weights(), make_vector({0.5, 0.5}), 0.02));
}

TEST_F(DistributionsTest, MixtureInitBreaksSymmetryAndTrainingPreservesZeroWeight) {
  const auto make_component = [] { return std::make_shared<DiagonalNormal>(1); };
  Mixture mixture({make_component(), make_component(), make_component()}, make_vector({1, 0, 1}).log());
  const Tensor x = torch::randn({2000, 1}) + 8 * (torch::arange(2000) % 2).unsqueeze(1);
  train(mixture, {x}, {.epochs = 100, .learning_rate = 0.02, .valid_fraction = 0});
  EXPECT_NEAR(to_double(mixture.log_prob(x).mean()), -std::log(2 * std::sqrt(2 * M_PI * M_E)), 0.05);
  EXPECT_EQ(to_double(mixture.weights()[1]), 0);
}

TEST_F(DistributionsTest, CompositeWithInexactComponentIsInexact) {
  const auto latent = std::make_shared<Dlgm>(Variables{2});
  EXPECT_FALSE(Flow(actnorm(2), latent).is_exact());
  EXPECT_FALSE(Mixture({std::make_shared<StandardNormal>(2), latent}).is_exact());
  EXPECT_TRUE(Flow(actnorm(2)).is_exact());
}

TEST_F(DistributionsTest, ReportsInvalidParameters) {
  EXPECT_TRUE(throws_with_message<UsageError>([] { DiagonalNormal(torch::zeros(2), -torch::ones(2)); },
                                              {"positive"}));
  EXPECT_TRUE(throws_with_message<UsageError>(
      [] { FullNormal(torch::zeros(2), make_matrix({{1, 2}, {2, 1}})); }, {"positive definite"}));
  EXPECT_TRUE(
      throws_with_message<UsageError>([] { Uniform(torch::ones(2), torch::ones(2)); }, {"low < high"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { StudentT(torch::zeros(2)); }, {"degrees of freedom"}));
  EXPECT_TRUE(throws_with_message<UsageError>([] { Mixture({make_model("maf", 2), make_model("maf", 3)}); },
                                              {"component 0", "features=2"}));
}

}  // namespace
}  // namespace dgm::test
