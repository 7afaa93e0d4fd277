#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

class DensityContract : public Contract<Model> {
  /// A larger scale gives splines whose density peaks are narrower than a grid cell.
  double get_noise_scale() const override { return 0.3; }
};

// Uses the midpoint rule in t, where x = sinh(sinh(t)), so the grid is fine near the origin and covers the
// tails.
TEST_P(DensityContract, IntegratesToOneAndMatchesEmpiricalCdf) {
  constexpr int64_t kSampleCount = 40'000;
  constexpr double kGridLimit = 4;
  const torch::NoGradGuard no_grad;
  const int64_t feature_count = subject->features();
  const int64_t cell_count = feature_count == 1 ? 20'000 : 1000;
  const double cell_width = 2 * kGridLimit / static_cast<double>(cell_count);
  const Tensor axis = (torch::arange(cell_count, subject->tensor_options()) + 0.5) * cell_width - kGridLimit;
  const Tensor t = torch::cartesian_prod(std::vector(feature_count, axis)).view({-1, feature_count});
  const Tensor context = make_context(1);
  const Tensor mass =
      subject->log_prob(t.sinh().sinh(), context).exp() * (t.sinh().cosh() * t.cosh() * cell_width).prod(1);
  EXPECT_NEAR(to_double(mass.sum()), 1, kQuadratureTolerance);

  const Tensor samples = subject->sample(kSampleCount, context, make_generator(3)).asinh().asinh();
  for (const Tensor& sample : samples.slice(0, 0, 12).unbind()) {
    const Tensor corner = (sample / cell_width).round() * cell_width;  // aligned to cell edges
    const double expected = to_double(mass.masked_select((t < corner).all(1)).sum());
    const double empirical_cdf = to_double((samples < corner).all(1).sum()) / kSampleCount;
    EXPECT_NEAR(empirical_cdf, expected, 4 * std::sqrt(0.25 / kSampleCount));
  }
}

INSTANTIATE_TEST_SUITE_P(All, DensityContract, testing::ValuesIn(make_low_dimensional_subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace dgm::test
