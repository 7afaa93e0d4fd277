#include "api/query_fixture.h"

namespace dgm::test {
namespace {

using RangeEvidenceTest = QueryFixture;

TEST_F(RangeEvidenceTest, MatchesTruncatedNormal) {
  const Tensor x = sample_chain(3000);
  const FittedModel model = fit_gaussian(chain_names, x);
  const double mean = to_double(x.select(1, 0).mean());
  const double stddev = to_double(x.select(1, 0).std(false));
  const double low = (1 - mean) / stddev;
  const double high = (2 - mean) / stddev;
  const double expected = mean + stddev * (std::exp(-low * low / 2) - std::exp(-high * high / 2)) *
                                     std::sqrt(2 / M_PI) /
                                     (std::erf(high / M_SQRT2) - std::erf(low / M_SQRT2));
  for (const Names& conditions : {Names{"1<a<2"}, {"2 >= A > 1"}, {"a>1", "a<=2"}, {"1<a", "a<2", "a<3"}}) {
    const Expectation result =
        model.expect("a", {.conditions = conditions}, {.samples = 20'000, .generator = make_generator(0)});
    EXPECT_NEAR(result.value, expected, 4 * result.std_error) << conditions.front();
  }
  const auto samples =
      model.sample(500, {.query = {.given = {{"c", "10"}}, .conditions = {"a<-1"}}, .seed = 0});
  EXPECT_LT(to_double(get_column(*samples, "a").max()), -1);
  EXPECT_EQ(get_fraction(get_column(*samples, "c") == 10), 1);
  EXPECT_EQ(warnings, "");
}

TEST_F(RangeEvidenceTest, CommandParsesOperatorsInLabelsAndReportsBadRanges) {
  std::string text = "income,count,day,dose\n";
  for (int row = 0; row < 300; ++row)
    text += fmt::format("{},{},2020-{:02}-{:02},{:.3f}\n", row % 2 == 0 ? "<=50K" : ">50K", row % 5,
                        1 + row % 11, 1 + row % 27, 5 + to_double(torch::randn({})));
  write_file("data.csv", text);
  run_cli("train data.csv --context dose --model made --epochs 2 --out m.dgm");
  const std::string sample = "sample m.dgm -n 50 --seed 0 --given dose=5 ";
  run_cli(sample + "--given 'income=<=50K' --given '1<count<=3' --given 'day>=2020-06-01' --out s.csv");
  const auto samples = read_table(get_path("s.csv"));
  EXPECT_EQ(std::ranges::count(samples->read_text(0), "<=50K"), 50);
  EXPECT_EQ(to_double(get_column(*samples, "count").min()), 2);
  EXPECT_EQ(to_double(get_column(*samples, "count").max()), 3);
  EXPECT_GE(std::ranges::min(samples->read_text(2)), "2020-06-01");
  expect_failure(sample + "--given 'income>5'", 2, {"'income' has labels"});
  expect_failure(sample + "--given 'count>4'", 2, {"no value of column 'count'"});
  expect_failure(sample + "--given '2020-03-01<day<2020-03-02'", 2, {"no value of column 'day'"});
  expect_failure(sample + "--given 'cont>1'", 2, {"no column 'cont'", "did you mean"});
  expect_failure("sample m.dgm -n 1 --given 'dose>5'", 2, {"context column"});
  EXPECT_TRUE(contains_all(run_cli("sample m.dgm -n 1 --given dose=50 --quiet").err,
                           {"dose = 50 is far outside the training range"}));
}

}  // namespace
}  // namespace dgm::test
