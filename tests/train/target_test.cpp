#include "support/support.h"

namespace dgm::test {
namespace {

class TargetTest : public Fixture, public testing::WithParamInterface<Divergence> {};

// The target has two modes at distance 11, with standard deviation 0.5 and weights 0.3 and 0.7. Its
// normalizer is exp(5).
TEST_P(TargetTest, FindsBothModesInEightDimensions) {
  const auto make_mode = [](double location) {
    return std::make_shared<DiagonalNormal>(torch::full({8}, location), torch::full({8}, 0.5));
  };
  const Mixture target({make_mode(-2), make_mode(2)}, torch::tensor({0.3, 0.7}).log());
  const auto compute_log_prob = [&](const Tensor& x) { return target.log_prob(x) + 5; };
  const std::shared_ptr<Model> flow = make_model("nsf", 8, 0, {{"hidden", "64,64"}, {"transforms", "3"}});
  train_to_target(*flow, compute_log_prob, {.divergence = GetParam()});

  const montecarlo::Estimate log_z = montecarlo::log_normalizer(*flow, compute_log_prob);
  EXPECT_NEAR(log_z.value, 5, 3 * log_z.std_error);
  EXPECT_GT(log_z.effective_samples / static_cast<double>(log_z.samples), 0.5);
  const montecarlo::Estimate upper_mode_mass =
      montecarlo::self_normalized(*flow, compute_log_prob, [](const Tensor& x) { return x.sum(1) > 0; });
  EXPECT_NEAR(upper_mode_mass.value, 0.7, 4 * upper_mode_mass.std_error);
}

INSTANTIATE_TEST_SUITE_P(Divergences, TargetTest, testing::Values(Divergence::kBoth, Divergence::kForward));

using DivergenceTest = Fixture;

// The optimal diagonal normal has the target's conditional variances under reverse KL, and its marginal
// variances under forward KL.
TEST_F(DivergenceTest, ForwardAndReverseKlReachAnalyticOptima) {
  const FullNormal target(torch::ones(2), make_matrix({{1, 0.5}, {0.5, 1}}));
  for (const auto& [divergence, variance] :
       {std::pair(Divergence::kReverse, 0.75), std::pair(Divergence::kForward, 1.0)}) {
    DiagonalNormal model(2);
    train_to_target(model, [&](const Tensor& x) { return target.log_prob(x); },
                    {.divergence = divergence, .steps = 1000, .batch_size = 2048, .learning_rate = 0.02});
    EXPECT_TRUE(is_close(model.mean(), torch::ones(2), 0.01));
    EXPECT_TRUE(is_close(model.deviation().square(), torch::full({2}, variance), 0.01));
  }
}

TEST_F(DivergenceTest, ForwardKlFitsUniformBox) {
  const auto compute_box_log_prob = [](const Tensor& x) {
    return ((x - 1).abs() < 1).all(1).to(torch::kFloat).log();
  };
  const std::shared_ptr<Model> flow = make_model("nsf", 2, 0, {{"hidden", "16"}, {"transforms", "2"}});
  EXPECT_TRUE(throws_with_message<UsageError>([&] { train_to_target(*flow, compute_box_log_prob); },
                                              {"no gradient", "kForward"}));
  train_to_target(*flow, compute_box_log_prob, {.divergence = Divergence::kForward, .steps = 1500});
  const montecarlo::Estimate log_z = montecarlo::log_normalizer(*flow, compute_box_log_prob);
  EXPECT_NEAR(log_z.value, std::log(4), 3 * log_z.std_error);
  EXPECT_GT(log_z.effective_samples / static_cast<double>(log_z.samples), 0.8);
}

}  // namespace
}  // namespace dgm::test
