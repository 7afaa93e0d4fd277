#include "api/query_fixture.h"
#include "dgm/io/model_file.h"

namespace dgm::test {
namespace {

using PosteriorTest = QueryFixture;

// The direct fit is Gaussian, and the posterior has four modes: each datum is its parameter's magnitude plus
// noise.
TEST_F(PosteriorTest, LikelihoodImprovesDirectFit) {
  const Names names = {"t1", "t2", "x1", "x2"};
  const auto simulate = [](int64_t count) {
    const Tensor theta = 4 * torch::rand({count, 2}, torch::kDouble) - 2;
    return torch::cat({theta, theta.abs() + 0.1 * torch::randn({count, 2})}, 1);
  };
  fit_rows(names, simulate(2000),
           {.settings = {{"members", "gmm components=1"}, {"likelihood", "maf transforms=1 hidden=32,32"}},
            .context = {"x1", "x2"},
            .train_options = {.epochs = 30}})
      .save(get_path("m.dgm"));
  const FittedModel model(load(get_path("m.dgm")));
  const Tensor theta =
      model.sample(2000, {.query = {.given = {{"x1", "1"}, {"x2", "0.7"}}}, .seed = 0})->read_numbers({0, 1});
  EXPECT_TRUE(is_close(theta.abs().mean(0), to_tensor(std::array{1.0, 0.7}), 0.03));
  EXPECT_TRUE(is_close(theta.abs().std(0), torch::full({2}, 0.1), 0.03));
  EXPECT_NEAR(get_fraction((theta > 0).all(1)), 0.25, 0.08);

  const Report report = model.make_report(make_table(names, simulate(300)));
  ASSERT_EQ(report.coverage.size(), 2);
  EXPECT_NEAR(report.coverage[0].fractions[2], 0.9, 0.06);
  EXPECT_TRUE(contains_all(report.page, {"Coverage", "90% interval"}));
}

TEST_F(PosteriorTest, DropsLikelihoodThatAddsNothingAndShowsOverconfidence) {
  const FittedModel model =
      fit_rows(chain_names, sample_chain(1000),
               {.settings = {{"members", "gmm components=1"}, {"likelihood", "maf transforms=1 hidden=8"}},
                .context = {"c"},
                .train_options = {.epochs = 3}});
  EXPECT_EQ(model.get_module()->make_posterior_view(), nullptr);
  const Tensor rows = sample_chain(500);
  rows.select(1, 0).mul_(2);
  // P(|z| < 1.645 / 2) = 0.589
  EXPECT_NEAR(model.make_report(make_table(chain_names, rows)).coverage[0].fractions[2], 0.589, 0.07);
}

}  // namespace
}  // namespace dgm::test
