#include "contract/subjects.h"

namespace dgm::test {
namespace {

using ElementwiseTest = BackendFixture;

TEST_P(ElementwiseTest, MapsMatchClosedForms) {
  const Tensor x = make_matrix({{-30}, {-2}, {0}, {0.7}, {25}});
  const auto apply_map = [&](const Map& map, const Tensor& raw = {}) {
    const BijectionPtr layer = amortized(map, 1);
    layer->to(torch::kDouble);
    return layer->forward(x, raw).value;
  };
  const auto is_relatively_close = [](const Tensor& a, const Tensor& b) {
    return is_close(a / b, torch::ones_like(b), kTolerance64);
  };
  EXPECT_TRUE(is_relatively_close(apply_map(maps::Exp{}), x.exp()));
  EXPECT_TRUE(is_relatively_close(apply_map(maps::Softplus{}), x.exp().log1p()));
  EXPECT_TRUE(is_relatively_close(apply_map(maps::Sigmoid{}), x.sigmoid()));
  EXPECT_TRUE(is_relatively_close(apply_map(maps::Affine{.limit = 2}, make_matrix({{3, 2}})), (x + 3) * M_E));
  EXPECT_TRUE(is_relatively_close(apply_map(maps::SinhArcsinh{}, make_matrix({{0.3, -1.5}})),
                                  ((x.asinh() + 0.3) * std::exp(-0.75)).sinh()));
}

TEST_P(ElementwiseTest, SoftplusDerivativeAtZeroIsOneHalf) {
  const Tensor x = make_matrix({{0}}).requires_grad_();
  EXPECT_NEAR(
      to_double(compute_gradients(elementwise(maps::Softplus{}, {1})->forward(x).value.sum(), {x})[0]), 0.5,
      1e-6);
}

TEST_P(ElementwiseTest, FlowDensityIsZeroOutsideRange) {
  for (const Map& map : std::vector<Map>{maps::Exp{}, maps::Softplus{}, maps::Sigmoid{}}) {
    const Flow flow(chain({actnorm(1), elementwise(map, {1})}));
    const Tensor scores = flow.log_prob(make_matrix({{-1}, {0}, {0.5}, {NAN}}));
    EXPECT_TRUE(scores.isneginf().equal(torch::arange(4) < 2));
    EXPECT_TRUE(scores.isnan().equal(torch::arange(4) == 3));
  }
  EXPECT_EQ(to_double(elementwise(maps::Exp{}, {1})->forward(make_matrix({{1000}})).value), INFINITY);
}

TEST_P(ElementwiseTest, ExtremeRawScalesGiveFiniteValuesAndGradients) {
  const Tensor raw = make_matrix({{0, -200}, {0, 200}}).requires_grad_();
  const Mapped y = amortized(maps::Affine{}, 1)->inverse(make_matrix({{3}}), raw);
  EXPECT_TRUE(is_all_finite(y.value) &&
              is_all_finite(compute_gradients(y.value.sum() + y.log_det.sum(), {raw})[0]));
}

INSTANTIATE_TEST_SUITE_P(Backends, ElementwiseTest, testing::Bool(), BackendFixture::get_param_name);

}  // namespace
}  // namespace dgm::test
