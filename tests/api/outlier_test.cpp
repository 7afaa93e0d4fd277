#include "api/query_fixture.h"
#include "dgm/io/model_file.h"

namespace dgm::test {
namespace {

class OutlierTest : public QueryFixture {
 protected:
  static Tensor compute_p_values(const FittedModel& model, const Names& names, const Tensor& rows) {
    return get_column(*model.score(make_table(names, rows), {.p_value = true}), "p_value");
  }
};

TEST_F(OutlierTest, PValuesAreUniformEvenIfModelOverfits) {
  const Names names = {"a", "b", "c", "d", "e", "f"};
  const Tensor x = torch::randn({800, 6}, torch::kDouble);
  const FittedModel model =
      fit_rows(names, x, {.model = "gmm", .settings = {{"components", "20"}, {"restarts", "1"}}});
  const Tensor fresh = torch::randn({5000, 6}, torch::kDouble);
  // A threshold from the training rows' scores flags far too many.
  const Tensor threshold = model.get_module()->log_prob(x).quantile(0.05);
  ASSERT_GT(get_fraction(model.get_module()->log_prob(fresh) < threshold), 0.12);
  const Tensor p_values = compute_p_values(model, names, fresh);
  EXPECT_NEAR(get_fraction(p_values < 0.05), 0.05, 0.025);
  EXPECT_NEAR(get_fraction(p_values < 0.5), 0.5, 0.1);

  model.save(get_path("m.dgm"));
  EXPECT_TRUE(is_close(compute_p_values(FittedModel(load(get_path("m.dgm"))), names, fresh), p_values, 0));
}

TEST_F(OutlierTest, PValuesOfIncompleteRowsAreCalibrated) {
  const FittedModel model = fit_gaussian(chain_names, sample_chain(4000));
  const Tensor fresh = sample_chain(3000);
  fresh.select(1, 1).fill_(std::nan(""));
  EXPECT_NEAR(get_fraction(compute_p_values(model, chain_names, fresh) < 0.05), 0.05, 0.025);
}

TEST_F(OutlierTest, PValuesAreUniformAtSeveralMissingRates) {
  const Names names = {"a", "b", "c", "d", "e", "f"};
  const FittedModel model = fit_gaussian(names, torch::randn({4000, 6}, torch::kDouble));
  for (const int64_t missing_count : {1, 2, 4}) {
    const Tensor fresh = torch::randn({3000, 6}, torch::kDouble);
    fresh.masked_fill_(torch::rand({3000, 6}).argsort(int64_t{1}) < missing_count, std::nan(""));
    const Tensor p_values = compute_p_values(model, names, fresh);
    for (const double level : {0.05, 0.5, 0.9})
      EXPECT_NEAR(get_fraction(p_values < level), level, 0.15 * std::sqrt(level * (1 - level)))
          << missing_count;
  }
}

TEST_F(OutlierTest, PValuesDoNotDependOnUnits) {
  const Tensor x = sample_chain(1000);
  x.select(1, 2).mul_(torch::rand({1000}) < 0.5);  // a point mass at 0
  x.select(1, 0).slice(0, 0, 100).fill_(std::nan(""));
  const Tensor scaled = x * to_tensor(std::array{1024.0, 1.0, 0x1p20});
  const auto compute = [&](const Tensor& rows) {
    return compute_p_values(fit_gaussian(chain_names, rows), chain_names, rows);
  };
  EXPECT_TRUE(is_close(compute(scaled), compute(x), 0.01));
}

TEST_F(OutlierTest, WarnsIfNoRowWasHeldOut) {
  const FittedModel model = fit_rows(chain_names, sample_chain(100),
                                     {.model = "maf", .train_options = {.epochs = 1, .valid_fraction = 0}});
  EXPECT_TRUE(is_all_finite(compute_p_values(model, chain_names, sample_chain(5))));
  EXPECT_TRUE(contains_all(warnings, {"no scores of held-out rows"}));
}

TEST_F(OutlierTest, ExplainNamesMovedCell) {
  // Each column is a noisy copy of one factor, so the other three outvote a moved cell.
  const auto sample_rows = [](int64_t count) {
    return torch::randn({count, 1}, torch::kDouble) + 0.3 * torch::randn({count, 4});
  };
  const Names names = {"a", "b", "c", "d"};
  const Tensor rows = sample_rows(40);
  const Tensor moved = rows + 5 * torch::eye(4).repeat({10, 1});
  for (const char* name : {"gmm", "any-order"}) {
    const FittedModel model =
        fit_rows(names, sample_rows(1000), {.model = name, .train_options = {.epochs = 25}});
    const auto result = model.score(make_table(names, moved), {.explain = true});
    int64_t correct_count = 0;
    for (const auto& [row, suspect] : std::views::enumerate(result->read_text(1)))
      correct_count += suspect == names[row % 4] ? 1 : 0;
    EXPECT_GE(correct_count, 38) << name;
    const Tensor original = (rows * torch::eye(4).repeat({10, 1})).sum(1);
    EXPECT_LT(to_double((get_column(*result, "expected_value") - original).abs().median()), 0.4) << name;
  }
}

TEST_F(OutlierTest, ExplainNamesUnseenLabelsAndBrokenRelations) {
  std::string text = "city,code,size,k\n";
  for (int row = 0; row < 300; ++row)
    text += fmt::format("{},{},{:.3f},7\n", std::array{"Oslo", "Rome", "Lima"}[row % 3], 1 + row % 3,
                        10 * (row % 3) + to_double(torch::randn({})));
  write_file("data.csv", text);
  run_cli("train data.csv --model gmm --set components=3 --out m.dgm");
  write_file("in.csv",
             "city,code,size,k\nParis,2,10,7\nRome,9,10,7\nRome,2,99,7\nRome,2,10,8\nRome,2,10,7\n");
  run_cli("score m.dgm in.csv --p-value --explain --out s.csv");
  const auto result = read_table(get_path("s.csv"));
  EXPECT_EQ(result->names(), (Names{"log_prob", "p_value", "suspect_column", "expected_value"}));
  EXPECT_EQ(result->read_text(2), (Names{"city", "code", "size", "k", "size"}));
  EXPECT_EQ(result->read_text(3)[0], "Rome");
  EXPECT_EQ(result->read_text(3)[1], "2");
  EXPECT_LT(to_double(get_column(*result, "p_value").slice(0, 0, 4).max()), 0.002);
}

}  // namespace
}  // namespace dgm::test
