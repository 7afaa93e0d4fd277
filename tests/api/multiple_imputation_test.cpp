#include "api/query_fixture.h"

namespace dgm::test {
namespace {

using MultipleImputationTest = QueryFixture;

// Bayesian linear regression gives the mean of the imputed cells the variance σ² (1 / missing + v' (X'X)⁻¹
// v), where v is the mean regressor of their rows. A fixed model gives only the first term.
TEST_F(MultipleImputationTest, DrawsVaryAsUnderBayesianRegression) {
  const Tensor x = sample_chain(400).slice(1, 0, 2);
  const Tensor is_missing = torch::rand({400}) < (1.5 * x.select(1, 0)).sigmoid();
  x.select(1, 1).masked_fill_(is_missing, std::nan(""));
  const FittedModel model = fit_gaussian({"a", "b"}, x);
  const Tensor regressors = at::constant_pad_nd(x.slice(1, 0, 1), {1, 0}, 1);
  const Tensor observed = regressors.index({~is_missing});
  const Tensor v = regressors.index({is_missing}).mean(0);
  const double expected =
      0.25 * (1 / to_double(is_missing.sum()) + to_double(v.dot(observed.t().mm(observed).inverse().mv(v))));

  std::vector<double> means;
  for (uint64_t seed = 0; seed < 100; ++seed)
    means.push_back(
        to_double(get_column(*model.impute(make_table({"a", "b"}, x), {.draw = true, .seed = seed}), "b")
                      .index({is_missing})
                      .mean()));
  ASSERT_GT(expected, 2.5 * 0.25 / to_double(is_missing.sum()));
  EXPECT_NEAR(std::sqrt(to_double(to_tensor(means).var()) / expected), 1.1,
              0.25);  // with the margin for nonlinearity
}

}  // namespace
}  // namespace dgm::test
