#include "montecarlo/smc.h"

#include "support/support.h"

namespace dgm::test {
namespace {

// The target is 0.25 N(-2, 0.1² I) + 0.75 N(2, 0.1² I) in three dimensions, and the initial distribution N(0,
// 9 I).
TEST(SmcTest, MatchesWeightsAndShapesOfNarrowModes) {
  const at::Generator generator = make_generator(0);
  const auto score = [](const Tensor& x) {
    const Tensor log_initial = -x.square().sum(2) / 18;
    const Tensor log_target =
        at::logaddexp(-(x + 2).square().sum(2) / 0.02, std::log(3) - (x - 2).square().sum(2) / 0.02);
    return at::stack({log_initial, log_target - log_initial}, 2);
  };
  const Tensor x =
      montecarlo::run_smc({[&] { return 3 * torch::randn({4, 2000, 3}, generator, torch::kDouble); }, score},
                          generator)
          .flatten(0, 1);
  EXPECT_NEAR(to_double((x.select(1, 0) > 0).to(torch::kDouble).mean()), 0.75, 0.05);
  EXPECT_NEAR(to_double((x.abs() - 2).std()), 0.1, 0.005);
  EXPECT_GT(std::get<0>(at::_unique(x.select(1, 0))).numel(), 0.95 * 8000);
}

}  // namespace
}  // namespace dgm::test
