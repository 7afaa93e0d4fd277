#include "dgm/api/sample_quality.h"

#include "cli/cli.h"

namespace dgm::test {
namespace {

class SampleQualityTest : public CliTest {
 protected:
  /// Returns rows of two normal columns and a uniform label.
  static Tensor sample_rows(int64_t row_count) {
    return at::cat(
        {torch::randn({row_count, 2}, torch::kDouble), torch::randint(3, {row_count, 1}, torch::kDouble)}, 1);
  }

  const Schema schema{{{"a"}, {"b"}, Column::make_text("kind", {"x", "y", "z"})}};
  const Tensor train_rows = sample_rows(3000);
};

TEST_F(SampleQualityTest, FreshRowsAreIdealWithAndWithoutTestRows) {
  for (const Tensor& test_rows : {sample_rows(3000), Tensor()}) {
    const SampleQuality quality = assess_samples(schema, {train_rows}, {sample_rows(3000)}, test_rows);
    EXPECT_GT(quality.detection, 0.94);
    EXPECT_NEAR(quality.closer_to_train, 0.5, 0.04);
    EXPECT_EQ(quality.copies, 0);
    EXPECT_FALSE(quality.may_disclose_rows());
  }
}

// The optimal AUC for a shift of two deviations is Φ(2 / √2). Trees overfit, and fall slightly below it.
TEST_F(SampleQualityTest, DetectionApproachesOptimalClassifier) {
  const double optimum = std::erfc(1);
  const double detection =
      assess_samples(schema, {train_rows}, {sample_rows(3000) + make_matrix({{2, 0, 0}})}).detection;
  EXPECT_GT(detection, optimum - 0.02);
  EXPECT_LT(detection, optimum + 0.06);
}

TEST_F(SampleQualityTest, CopiesAndNearCopiesAreDisclosure) {
  const Tensor samples = at::cat({train_rows.slice(0, 0, 600), sample_rows(2400)});
  for (const Tensor& test_rows : {sample_rows(3000), Tensor()}) {
    EXPECT_NEAR(assess_samples(schema, {train_rows}, {samples}, test_rows).copies, 0.2, kTolerance64);
    const SampleQuality quality =
        assess_samples(schema, {train_rows}, {samples + make_matrix({{1e-4, 0, 0}})}, test_rows);
    EXPECT_EQ(quality.copies, 0);
    EXPECT_NEAR(quality.closer_to_train, 0.2 + 0.8 / 2, 0.04);
    EXPECT_TRUE(quality.may_disclose_rows());
  }
}

TEST_F(SampleQualityTest, ClosenessMatchesBruteForce) {
  const Tensor train = train_rows.slice(0, 0, 200);
  const auto encode = [&](const Tensor& rows) {
    const auto [low, high] = train.slice(1, 0, 2).aminmax(0);
    return at::cat(
        {((rows.slice(1, 0, 2) - low) / (high - low)).clamp(-1, 2), rows.slice(1, 2) == torch::arange(3)}, 1);
  };
  const Tensor samples = sample_rows(100);
  const Tensor test_rows = sample_rows(200);
  const Tensor is_closer = at::cdist(encode(samples), encode(train)).amin(1) <
                           at::cdist(encode(samples), encode(test_rows)).amin(1);
  EXPECT_NEAR(assess_samples(schema, {train}, {samples}, test_rows).closer_to_train,
              to_double(is_closer.sum()) / 100, kTolerance64);
}

TEST_F(SampleQualityTest, CountsBrokenRelationsAndMissingPatterns) {
  const Tensor parts = torch::randn({2, 1000, 2}, torch::kDouble);
  const Tensor rows = at::cat({parts, parts.sum(2, true)}, 2);
  rows[1].slice(0, 0, 250).select(1, 2).add_(1);
  rows[0].slice(0, 900).select(1, 0).fill_(NAN);
  const SampleQuality quality = assess_samples(make_real_schema(3), {rows[0]}, {rows[1]});
  ASSERT_EQ(quality.broken_relations.size(), 1);
  EXPECT_EQ(quality.broken_relations[0].data, 0);
  EXPECT_EQ(quality.broken_relations[0].samples, 0.25);
  EXPECT_NEAR(quality.missing_pattern_distance, 0.1, kTolerance64);
  ASSERT_EQ(quality.missing_patterns.size(), 2);
  EXPECT_EQ(quality.missing_patterns[1].description, "x0");
}

TEST_F(SampleQualityTest, ReportPrintsJsonAndFlagsCopiedFile) {
  write_data();
  run_cli("train data.csv --model gmm --context c --out m.dgm");
  const nlohmann::json sampled = run_cli_json("report m.dgm data.csv --out r.html");
  EXPECT_GT(sampled["detection"], 0.8);
  EXPECT_EQ(sampled["copies"], 0);
  EXPECT_TRUE(contains_all(read_file("r.html"), {"Synthetic data", "no sign of copying"}));
  EXPECT_EQ(run_cli_json("report m.dgm data.csv --synthetic data.csv --out r.html")["copies"], 1);
  EXPECT_TRUE(contains_all(read_file("r.html"), {"do not share"}));
  expect_failure("report m.dgm data.csv --test absent.csv --out r.html", 1, {"absent.csv"});
}

}  // namespace
}  // namespace dgm::test
