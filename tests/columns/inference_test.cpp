#include "support/support.h"

namespace dgm::test {
namespace {

class InferenceTest : public Fixture {
 protected:
  static Column infer_single_column(const Tensor& cells) {
    return infer_columns({"x"}, cells.unsqueeze(1), {.categories = true}).front();
  }

  const Tensor z = torch::randn(2000, torch::kDouble);
};

TEST_F(InferenceTest, InfersGridStepAndOffset) {
  for (const Tensor& cells : {z, z.to(torch::kFloat), 1e-30 * z}) {
    Column column = infer_single_column(cells);
    column.limits = {};
    EXPECT_EQ(column, Column{"x"});
  }
  EXPECT_EQ(infer_single_column((z * 100).round() / 100).grid, Grid{0.01});
  EXPECT_EQ(infer_single_column(((z * 100).round() / 100).to(torch::kFloat)).grid, Grid{0.01});
  EXPECT_EQ(infer_single_column((z * 30).round() * 25 + 5).grid, (Grid{25, 5}));
  EXPECT_EQ(infer_single_column(at::cat({(z * 10).round() / 10, z.slice(0, 0, 50)})).grid, Grid{0.1});
  EXPECT_NEAR(infer_single_column((z * 10).round() / 7.3 + 0.123456789).grid.step, 1 / 7.3, 1e-12);
}

TEST_F(InferenceTest, SubsamplingLongTableDoesNotAliasGrid) {
  EXPECT_EQ(infer_single_column(torch::arange(400'000, torch::kDouble)).grid, Grid{1});
}

TEST_F(InferenceTest, PeriodicPointMassIsInvariantToFullPeriod) {
  const Tensor angles = (z * 100).abs().masked_fill(z > 0.5, 360);
  TableModel model({{refine_column({.name = "a", .range = {0, 360, true}}, angles, {.categories = true})}},
                   registry().recipe("made"));
  EXPECT_EQ(model.schema().features.front().values, std::vector{0.0});
  EXPECT_TRUE(is_close(model.log_prob(make_matrix({{0}})), model.log_prob(make_matrix({{360}})), 0));
}

TEST_F(InferenceTest, DistinguishesPointMassFromRounding) {
  EXPECT_EQ(infer_single_column(z.clamp(-0.5, 2)).values, (std::vector{-0.5, 2.0}));
  EXPECT_EQ(infer_single_column((z.clamp_min(0) * 1000).round() / 1000).values, std::vector{0.0});
  EXPECT_TRUE(infer_single_column((z * 10).round()).values.empty());
  EXPECT_TRUE(infer_single_column(at::cat({(z * 10).round(), 10 * z.slice(0, 0, 100)})).values.empty());
  EXPECT_TRUE(infer_single_column(at::poisson(torch::full({2000}, 0.2, torch::kDouble))).is_ordinal());
  EXPECT_TRUE(infer_columns({"x"}, z.clamp_min(0).unsqueeze(1)).front().values.empty());
}

TEST_F(InferenceTest, InfersCategoricalOrOrdinalFromFewValues) {
  EXPECT_EQ(infer_single_column(z.round().clamp(-1, 1).mul(5).exp()).type, ColumnType::kCategorical);
  EXPECT_TRUE(infer_single_column(z.round()).is_ordinal());
}

TEST_F(InferenceTest, InfersNaturalBoundsOnlyWithEvidence) {
  EXPECT_FALSE(infer_single_column(z.sigmoid()).is_bounded());
  EXPECT_EQ(infer_single_column((2 * z).sigmoid()).support, (Range{0, 1}));
  EXPECT_EQ(infer_single_column(at::atan2(z, torch::randn_like(z))).support,
            (Range{-std::numbers::pi, std::numbers::pi}));
  for (const int64_t rows : {20, 30, 100}) {
    const auto is_bounded = [&](int /*trial*/) {
      return infer_single_column(1.5 * torch::randn(rows, torch::kDouble)).support != Range();
    };
    EXPECT_LE(std::ranges::count_if(std::views::iota(0, 200), is_bounded), 6) << rows;
  }
}

TEST_F(InferenceTest, MarginalTransformGaussianizesSkewedAndHeavyTailedColumns) {
  const Tensor x = torch::stack({(2 * z).exp(), -z.exp(), (2 * z).sinh(), z}, 1);
  Standardize standardize(4, Standardize::kKnee, /*is_adaptive=*/true);
  standardize.initialize(Direction::kInverse, x, {});
  const Tensor y = standardize.inverse(x).value;
  for (const Tensor& column : y.unbind(1))
    EXPECT_GT(std::abs(to_double(torch::stack({column, z}).corrcoef()[0][1])), 0.98);
  EXPECT_TRUE(is_close(standardize.forward(y).value, x, kTolerance64));
  EXPECT_EQ(to_double(standardize.skew()[3]), 0);
}

TEST_F(InferenceTest, RoundedDataGivesBoundedDensityAndSamplesOnGrid) {
  const Tensor x = (2 * z).round().unsqueeze(1) / 10;
  const Tensor frequencies = std::get<2>(at::_unique2(x, true, false, true)) / 2000.0;
  // The maximum mean log-density of a model that is constant within each grid step.
  const double max_log_prob = to_double((frequencies * frequencies.log()).sum()) + std::log(10);
  for (const char* name : {"nsf", "made", "gmm", "auto"}) {
    SCOPED_TRACE(name);
    TableModel model({infer_columns({"x"}, x)}, registry().recipe(name));
    train(model, {x}, {.epochs = 60});
    // The peak log-density of a Gaussian with the rounding variance exceeds the uniform log-density of a grid
    // step by `peak_excess`.
    const double peak_excess = model.get_traits().needs_affine_columns ? std::log(12 / (2 * M_PI)) / 2 : 0;
    EXPECT_NEAR(to_double(model.log_prob(x).mean()), max_log_prob + peak_excess, 0.06);
    const Tensor samples = model.sample(4000);
    EXPECT_TRUE(is_close(samples, (samples * 10).round() / 10, 0));
    EXPECT_NEAR(to_double(samples.std()), to_double(x.std()), 0.015);
  }
}

TEST_F(InferenceTest, LinearNodeVarianceIsAtLeastRoundingVariance) {
  const Tensor a = (3 * z).round();
  const Tensor x = torch::stack({a, a}, 1);
  TableModel model({.features = infer_columns({"a", "b"}, x), .graph = {{0, 1}}},
                   registry().recipe("bayes-net", {{"conditional", "linear"}}));
  train(model, {x});
  EXPECT_NEAR(model.get_equations()[1].stddev, std::sqrt(1.0 / 12), 1e-4);
}

TEST(HeapInferenceTest, RoundAmountsArePointMassesExceptForGaussianModels) {
  const at::Generator generator = make_generator(0);
  const Tensor smooth = (7 + torch::randn({20'000}, generator, torch::kDouble)).exp().round();
  const Tensor heaped =
      at::where(torch::rand({20'000}, generator) < 0.03, (smooth / 500).ceil() * 500, smooth);
  const auto find_masses = [](const Tensor& cells, const Abilities& abilities) {
    return refine_column({"amount"}, cells, abilities).values;
  };
  const std::vector<double> heaps = find_masses(heaped, {.categories = true});
  EXPECT_GE(heaps.size(), 4);
  for (const double value : heaps) EXPECT_EQ(std::fmod(value, 500), 0);
  EXPECT_TRUE(find_masses(heaped, GaussianMixture::kAbilities).empty());
  EXPECT_TRUE(find_masses(smooth, {.categories = true}).empty());
  EXPECT_TRUE(find_masses((smooth.log() * 10).round(), {.categories = true}).empty());
}

}  // namespace
}  // namespace dgm::test
