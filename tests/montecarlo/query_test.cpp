#include "support/support.h"

namespace dgm::test {
namespace {

using QueryTest = Fixture;

Tensor get_last_column(const Tensor& x) { return x.select(1, -1); }

// z is a confounder: x = 1.5 tanh(z) + e, and y = x² / 2 + 2 z + 0.3 e. So E[y | do(x = 1)] is 1 / 2.
TEST_F(QueryTest, NonlinearConfoundedNetworkEstimatesConditionalAndInterventionalMeans) {
  const Tensor e = torch::randn({3, 10'000}, torch::kDouble);
  const Tensor x = 1.5 * e[0].tanh() + e[1];
  const Tensor rows = torch::stack({e[0], x, x.square() / 2 + 2 * e[0] + 0.3 * e[2]}, 1);
  const Tensor z = torch::linspace(-8, 8, 4001, torch::kDouble);
  const Tensor posterior = (-z.square() / 2 - (1 - 1.5 * z.tanh()).square() / 2).softmax(0);
  const double conditional_mean = 0.5 + 2 * to_double(posterior.dot(z));
  ASSERT_GT(conditional_mean, 1.3);

  for (const char* conditional : {"mixture", "spline"}) {
    TableModel model({make_real_schema(3).features, {}, {{0, 1}, {0, 2}, {1, 2}}},
                     registry().recipe("bayes-net", {{"conditional", conditional}}));
    train(model, {rows}, {.epochs = 25});
    for (const auto& [query, expected] : {std::pair(Query{.given = {{1, 1}}}, conditional_mean),
                                          std::pair(Query{.intervened = {{1, 1}}}, 0.5)}) {
      EXPECT_NEAR(montecarlo::expectation(model, query, get_last_column).value, expected, 0.1) << conditional;
      EXPECT_NEAR(to_double(get_last_column(montecarlo::sample(model, query, 20'000).x).mean()), expected,
                  0.1)
          << conditional;
    }
  }
}

/// Returns a network with x1 ~ N(0, 1) and x0 ~ N(x1, 0.01).
std::shared_ptr<Model> make_measurement_model() {
  auto model = std::make_shared<BayesNet>(Variables{2, 0, {}, {{1, 0}}}, Conditional::linear());
  model->to(torch::kDouble);
  train(*model, {make_matrix({{-1.1, -1}, {-0.9, -1}, {0.9, 1}, {1.1, 1}})});
  return model;
}

TEST_F(QueryTest, UnlikelyEvidenceIncreasesDrawCountWithoutDuplicates) {
  const montecarlo::Sample sample = montecarlo::sample(*make_measurement_model(), {.given = {{0, 3}}}, 2000);
  EXPECT_EQ(std::get<0>(at::_unique(get_last_column(sample.x))).numel(), 2000);
  EXPECT_GT(sample.draws, 500'000);
  EXPECT_GE(sample.effective_draws, 2000);
  const double deviation = std::sqrt(0.01 / 1.01);
  EXPECT_NEAR(to_double(get_last_column(sample.x).mean()), 3 / 1.01, 4 * deviation / std::sqrt(2000));
  EXPECT_NEAR(to_double(get_last_column(sample.x).std()), deviation, 4 * deviation / std::sqrt(4000));
  EXPECT_NEAR(to_double(get_last_column(sample.x).slice(0, 0, 100).std()), deviation,
              4 * deviation / std::sqrt(200));

  EXPECT_GE(montecarlo::expectation(*make_measurement_model(), {.given = {{0, 3}}}, get_last_column,
                                    {.samples = 100})
                .effective_samples,
            100);
  EXPECT_FALSE(montecarlo::expectation(*make_measurement_model(), {.given = {{0, 3}}}, get_last_column,
                                       {.tolerance = 1e-7, .max_samples = 1'000'000})
                   .converged);
}

// Feature 6 + i is sin(4 x_i) plus noise. For i > 0 the noise is too small for a mixture with few components
// to fit.
TEST_F(QueryTest, ReweightingSupportsEvidenceDespitePoorMixtureFit) {
  struct SinusoidalBijection : Bijection {
    SinusoidalBijection() : Bijection(12) {}
    static Tensor get_noise_scales() { return torch::tensor({0.5, 0.02, 0.02, 0.02, 0.02, 0.02}); }
    static Tensor compute_sinusoid(const Tensor& x) { return (x.slice(1, 0, 6) * 4).sin(); }
    Mapped do_forward(const Tensor& z, const Tensor& /*context*/) const override {
      return {at::cat({z.slice(1, 0, 6), compute_sinusoid(z) + get_noise_scales() * z.slice(1, 6)}, 1),
              get_noise_scales().log().sum().expand({z.size(0)})};
    }
    Mapped do_inverse(const Tensor& x, const Tensor& /*context*/) const override {
      return {at::cat({x.slice(1, 0, 6), (x.slice(1, 6) - compute_sinusoid(x)) / get_noise_scales()}, 1),
              -get_noise_scales().log().sum().expand({x.size(0)})};
    }
  };
  const Reweighted model(std::make_shared<Flow>(std::make_shared<SinusoidalBijection>()), {});
  const auto integrand = [](const Tensor& x) { return x.select(1, 6); };
  const montecarlo::Estimate estimate =
      montecarlo::expectation(model, {.given = {{0, 0.3}}}, integrand, {.generator = make_generator(0)});
  EXPECT_NEAR(estimate.value, std::sin(1.2), 4 * estimate.std_error);
  EXPECT_GT(estimate.effective_samples, 0.03 * static_cast<double>(estimate.samples));
}

TEST_F(QueryTest, ReportsExceededSampleLimitAndInvalidQueries) {
  const Query query{.given = {{0, 9}}};
  const montecarlo::Options options{.max_samples = 200'000};
  EXPECT_TRUE(throws_with_message([&] { montecarlo::sample(*make_measurement_model(), query, 5, options); },
                                  {"too unlikely"}));
  EXPECT_TRUE(throws_with_message(
      [&] { montecarlo::expectation(*make_measurement_model(), query, get_last_column, options); },
      {"too unlikely"}));
  EXPECT_TRUE(throws_with_message<UsageError>(
      [&] { montecarlo::sample(*make_model("made", 2), {.intervened = {{0, 1}}}, 5); }, {"bayes-net"}));
  EXPECT_TRUE(throws_with_message<UsageError>(
      [&] { montecarlo::sample(*make_measurement_model(), {.given = {{2, 1}}}, 5); }, {"between 0 and 1"}));
}

}  // namespace
}  // namespace dgm::test
