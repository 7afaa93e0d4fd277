#include "support/support.h"

namespace dgm::test {
namespace {

using montecarlo::Draws;
using montecarlo::Estimate;
using montecarlo::Moments;

Tensor get_first_column(const Tensor& x) { return x.select(1, 0); }
Tensor compute_gaussian_log_prob(const Tensor& x, double mean, double deviation) {
  return (-((x - mean) / deviation).square() / 2 - std::log(deviation * std::sqrt(2 * M_PI))).sum(1);
}

using MonteCarloTest = Fixture;

TEST_F(MonteCarloTest, MomentsMergeAccuratelyWithLargeOffset) {
  const Tensor values = torch::randn({1000, 2}, torch::kDouble);
  Moments head(values.slice(0, 0, 3) + 1e9);
  Moments tail;
  for (const Tensor& part : values.slice(0, 3).split(100)) tail.add(part + 1e9);
  head.merge(tail);
  EXPECT_EQ(head.count(), 1000);
  EXPECT_TRUE(is_close(head.mean() - 1e9, values.mean(0), 1e-6));
  EXPECT_TRUE(is_close(head.covariance(), values.t().cov(), 1e-6));
  EXPECT_TRUE(
      is_close(Moments(torch::tensor({20000.F, 20001.F, 20002.F})).covariance(), make_matrix({{1}}), 0));
}

/// Parameterized by an estimator, whose exact value is known, and a sampling scheme.
class EstimatorTest : public Fixture, public testing::WithParamInterface<std::tuple<std::string, Draws>> {
 protected:
  static constexpr int64_t kRunCount = 400;

  /// Returns the errors and the reported standard errors of `kRunCount` independent runs with `sample_count`
  /// samples each.
  static std::pair<Tensor, Tensor> run_replicates(int64_t sample_count) {
    const auto& [kind, draws] = GetParam();
    const DiagonalNormal proposal(torch::zeros(2), torch::full({2}, 1.5));
    const auto compute_target_log_prob = [](const Tensor& x) { return compute_gaussian_log_prob(x, 0.5, 1); };
    const auto compute_unnormalized_log_prob = [&](const Tensor& x) {
      return compute_target_log_prob(x) + 2000;
    };
    const auto integrand = [](const Tensor& x) { return (x.sum(1) / 4).exp(); };
    const montecarlo::Options options{
        .samples = sample_count, .draws = draws, .generator = make_generator(sample_count)};
    const double expected = kind == "expectation"      ? std::exp(2.25 / 16)
                            : kind == "log_normalizer" ? 2000
                                                       : std::exp(0.25 + 1.0 / 16);
    std::vector<std::vector<double>> runs;
    for (int64_t run = 0; run < kRunCount; ++run) {
      const Estimate estimate =
          kind == "expectation" ? montecarlo::expectation(proposal, integrand, options)
          : kind == "importance"
              ? montecarlo::importance(proposal, compute_target_log_prob, integrand, options)
          : kind == "self_normalized"
              ? montecarlo::self_normalized(
                    proposal,
                    [&](const Tensor& x) { return compute_unnormalized_log_prob(x.to(torch::kDouble)); },
                    integrand, options)
              : montecarlo::log_normalizer(
                    proposal,
                    [&](const Tensor& x) { return compute_unnormalized_log_prob(x.to(torch::kDouble)); },
                    options);
      runs.push_back({estimate.value - expected, estimate.std_error});
    }
    return {make_matrix(runs).select(1, 0), make_matrix(runs).select(1, 1)};
  }
};

// Each bound is 3.5 standard deviations of the tested statistic across runs.
TEST_P(EstimatorTest, IsUnbiasedWithNominalCoverageAndInverseLinearVariance) {
  const auto [errors, std_errors] = run_replicates(512);
  EXPECT_LT(std::abs(to_double(errors.mean())), 3.5 * to_double(errors.std()) / std::sqrt(kRunCount));
  EXPECT_NEAR(to_double((errors.abs() < 1.96 * std_errors).sum()) / kRunCount, 0.95,
              3.5 * std::sqrt(0.95 * 0.05 / kRunCount));
  const double log_variance_ratio = std::log(to_double(errors.var() / run_replicates(2048).first.var()));
  const double tolerance = 3.5 * 2 / std::sqrt(kRunCount);
  EXPECT_GT(log_variance_ratio, std::log(4) - tolerance);
  if (std::get<1>(GetParam()) != Draws::kSobol) {
    EXPECT_LT(log_variance_ratio, std::log(4) + tolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, EstimatorTest,
    testing::Combine(testing::Values("expectation", "importance", "self_normalized", "log_normalizer"),
                     testing::Values(Draws::kIndependent, Draws::kAntithetic, Draws::kSobol)));

TEST_F(MonteCarloTest, AntitheticAndSobolSamplingReduceVariance) {
  const std::shared_ptr<Model> flow = make_model("nsf", 2, 1, {{"hidden", "8"}, {"transforms", "2"}});
  randomize_parameters(*flow, 0.2);
  const auto estimate_mean = [&](Draws draws) {
    return montecarlo::expectation(*flow, get_first_column, {.draws = draws, .context = torch::ones(1)});
  };
  const Estimate baseline = estimate_mean(Draws::kIndependent);
  EXPECT_LT(estimate_mean(Draws::kAntithetic).std_error, baseline.std_error / 2);
  EXPECT_LT(estimate_mean(Draws::kSobol).std_error, baseline.std_error / 10);
  EXPECT_NEAR(estimate_mean(Draws::kSobol).value, baseline.value, 4 * baseline.std_error);
}

TEST_F(MonteCarloTest, StopsPromptlyAtTolerance) {
  const Estimate estimate =
      montecarlo::expectation(StandardNormal(1), get_first_column, {.tolerance = 0.002});
  EXPECT_TRUE(estimate.converged);
  EXPECT_LE(estimate.std_error, 0.002);
  EXPECT_LT(estimate.samples, 1.2 * 250'000);
  EXPECT_FALSE(montecarlo::expectation(StandardNormal(1), get_first_column, {.tolerance = 1e-9}).converged);
}

TEST_F(MonteCarloTest, RareEventDoesNotConvergePrematurely) {
  const auto make_tail_indicator = [](double threshold) {
    return [=](const Tensor& x) { return get_first_column(x) > threshold; };
  };
  const Estimate rare =
      montecarlo::expectation(StandardNormal(1), make_tail_indicator(4.5), {.tolerance = 1e-3});
  EXPECT_GE(rare.events, Estimate::kMinEvents);
  EXPECT_NEAR(rare.value, 3.3977e-6, 3 * rare.std_error);

  const Estimate unobserved = montecarlo::expectation(StandardNormal(1), make_tail_indicator(9),
                                                      {.tolerance = 1e-3, .max_samples = 50'000});
  EXPECT_FALSE(unobserved.converged);
  EXPECT_EQ(unobserved.value, 0);
  EXPECT_EQ(unobserved.std_error, 1 / static_cast<double>(unobserved.samples));
}

TEST_F(MonteCarloTest, ImportanceSamplingEstimatesExtremeTailProbability) {
  const DiagonalNormal proposal(torch::full({1}, 30, torch::kDouble), torch::ones(1));
  const Estimate tail = montecarlo::importance(
      proposal, [](const Tensor& x) { return compute_gaussian_log_prob(x, 0, 1); },
      [](const Tensor& x) { return x.select(1, 0) > 30; }, {.tolerance = 5e-200});
  EXPECT_TRUE(tail.converged);
  EXPECT_NEAR(tail.value, std::erfc(30 / std::sqrt(2)) / 2, 3 * tail.std_error);
  EXPECT_GT(tail.std_error, 0);
  EXPECT_LT(tail.std_error, 0.03 * tail.value);
}

// Almost all the weight is on the 1% of samples above 2.326, where `integrand` is 1 with probability 0.001.
// For the other samples that probability is 0.5.
TEST_F(MonteCarloTest, NegligibleWeightSamplesAreNotCountedAsEvents) {
  const auto has_high_weight = [](const Tensor& x) { return get_first_column(x) > 2.326; };
  const auto compute_log_prob = [&](const Tensor& x) {
    return compute_gaussian_log_prob(x, 0, 1) + 25 * has_high_weight(x);
  };
  const auto integrand = [&](const Tensor& x) { return x.select(1, 1) > 3.0902 * has_high_weight(x); };
  const Estimate estimate =
      montecarlo::self_normalized(StandardNormal(2), compute_log_prob, integrand, {.tolerance = 0.01});
  EXPECT_NEAR(estimate.value, 1e-3, 4 * estimate.std_error);
  EXPECT_GT(estimate.std_error, 1e-4);
}

// For a standard normal proposal and a target with standard deviation σ, the Pareto k is 1 - 1 / σ², and the
// effective sample size per sample is σ √(2 - σ²).
TEST_F(MonteCarloTest, DiagnosticsMatchTheory) {
  const auto estimate_normalizer = [](double deviation) {
    return montecarlo::log_normalizer(
        StandardNormal(1), [=](const Tensor& x) { return compute_gaussian_log_prob(x, 0, deviation); },
        {.samples = 400'000});
  };
  EXPECT_NEAR(estimate_normalizer(0.5).effective_samples / 400'000, 0.5 * std::sqrt(1.75), 0.005);
  EXPECT_NEAR(estimate_normalizer(1.2).pareto_k.value(), 1 - 1 / 1.44, 0.1);
  EXPECT_GT(estimate_normalizer(5).pareto_k.value(), 0.7);
  EXPECT_FALSE(estimate_normalizer(1).pareto_k);
}

TEST_F(MonteCarloTest, ReportsNonFiniteCountAndInvalidShape) {
  const StandardNormal normal(2);
  const auto make_three_non_finite = [](const Tensor& x) { return (torch::arange(x.size(0)) - 2).log(); };
  EXPECT_TRUE(
      throws_with_message([&] { montecarlo::expectation(normal, make_three_non_finite, {.samples = 50}); },
                          {"not finite in 3 of the first 50"}));
  EXPECT_TRUE(throws_with_message<UsageError>(
      [&] { montecarlo::expectation(normal, [](const Tensor& x) { return x; }, {.samples = 50}); },
      {"[50]", "[50, 2]"}));
  EXPECT_TRUE(throws_with_message(
      [&] {
        montecarlo::log_normalizer(normal, [](const Tensor& x) { return (0 * get_first_column(x)).log(); });
      },
      {"zero at all"}));
}

}  // namespace
}  // namespace dgm::test
