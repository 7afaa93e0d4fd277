#include "contract/subjects.h"

namespace dgm::test {
namespace {

class PlanarTest : public BackendFixture {
 protected:
  /// Returns a single planar map that reads w, u and b from the context.
  static BijectionPtr make_planar_map(bool leaky, torch::Dtype dtype = torch::kFloat,
                                      int64_t feature_count = 2) {
    const BijectionPtr map = amortized(maps::Planar{.leaky = leaky}, feature_count);
    map->to(dtype);
    return map;
  }

  static void expect_all_finite(const Bijection& map, const Tensor& x, const Tensor& parameters) {
    for (const Direction direction : {Direction::kForward, Direction::kInverse}) {
      const std::vector<Tensor> leaves = collect_leaves(map, {x, parameters});
      const Mapped y = map.map(direction, x, parameters);
      EXPECT_TRUE(is_all_finite(y.value) && is_all_finite(y.log_det));
      for (const Tensor& gradient : compute_gradients(y.value.sum() + y.log_det.sum(), leaves))
        EXPECT_TRUE(is_all_finite(gradient));
    }
  }
};

TEST_P(PlanarTest, MatchesReferenceFormula) {
  const Tensor w = make_matrix({{0.5, -1}});
  const Tensor u = make_matrix({{0.8, 0.3}});
  const Tensor x = torch::randn({5, 2}, torch::kDouble);
  const Tensor h = (x.mm(w.t()) + 0.2).tanh();
  const Mapped y =
      make_planar_map(false, torch::kDouble)->forward(x, torch::cat({w, u, make_matrix({{0.2}})}, 1));
  EXPECT_TRUE(is_close(y.value, x + u * h, kTolerance64));
  EXPECT_TRUE(is_close(y.log_det, (1 + (1 - h.square()) * u.mm(w.t())).log().squeeze(1), kTolerance64));
}

TEST_P(PlanarTest, ConstraintMatchesRezendeMohamedWithMargin) {
  const Tensor raw = make_matrix({{0.5, 0, -6, 0, 0}});
  const Tensor x = make_matrix({{0, 0}}).requires_grad_();
  const Mapped y = make_planar_map(false)->forward(x, raw);
  const double w_dot_u = -0.951413 * (1 - 1e-3);
  EXPECT_NEAR(to_double(y.log_det), std::log1p(w_dot_u), 1e-4);
  EXPECT_NEAR(to_double(compute_gradients(y.value[0][0], {x})[0][0][0]), 1 + w_dot_u, 1e-5);
}

TEST_P(PlanarTest, ExtremeInputsGiveFiniteValuesAndGradients) {
  const Tensor raw = make_matrix({{0, 0, -6, 1, 0},
                                  {10, 0, 10, 0, 0},
                                  {10, 0, -10, 0, 0},
                                  {1e-20, 0, -1, 0, 1},
                                  {1e3, 0, 1e3, 5, 0},
                                  {1e3, 1, -1e3, 0, 0}});
  const Tensor x = make_matrix({{0, 0}, {1e-3, 1}, {-10, 2}, {1e6, -1e6}});
  for (const bool leaky : {false, true}) expect_all_finite(*make_planar_map(leaky), x.unsqueeze(1), raw);
  EXPECT_GT(to_double(make_planar_map(false)->forward(x[0], raw).log_det.min()), std::log(0.9e-3));
}

TEST_P(PlanarTest, InvertsLeakyBranch) {
  const Mapped x = make_planar_map(true)->inverse(make_matrix({{-1.2, 0}}), make_matrix({{1, 0, 2, 0, 0}}));
  EXPECT_TRUE(is_close(x.value, make_matrix({{-1, 0}}), 1e-6));
  EXPECT_NEAR(to_double(x.log_det), -0.182322, 1e-6);
}

TEST_P(PlanarTest, FindsRootFarFromOrigin) {
  EXPECT_TRUE(
      is_close(make_planar_map(false)->inverse(make_matrix({{50, 1}}), make_matrix({{1, 0, 2, 0, 0}})).value,
               make_matrix({{48, 1}}), 1e-6));
}

// With w = 1, the map is a + m tanh(a), and m is w·u unless that is near -1.
TEST_P(PlanarTest, FindsRootForExtremeSlopes) {
  const Tensor a = torch::cat(
      {torch::logspace(-5, 2, 60, 10, torch::kDouble), -torch::linspace(0, 12, 60, torch::kDouble)});
  const Tensor x = torch::stack({a, torch::zeros_like(a)}, 1);
  const auto map = make_planar_map(false, torch::kDouble);
  for (const double wu : {-30.0, -3.0, -1.0, -0.5, 0.0, 4.9, 5.1, 100.0, 1e4, 1e8}) {
    const Tensor raw = make_matrix({{1, 0, wu, 0, 0}}).to(torch::kDouble);
    EXPECT_TRUE(is_close(map->inverse(map->forward(x, raw).value, raw).value, x, 1e-7)) << wu;
  }
}

TEST_P(PlanarTest, RoundTripsWhenWellConditioned) {
  const Tensor candidates = torch::randn({20'000, 7}) * torch::rand({20'000, 1}) * 2;
  const Tensor raw =
      candidates.index({(candidates.slice(1, 0, 3) * candidates.slice(1, 3, 6)).sum(1) > -0.9});
  const Tensor x = 2 * torch::randn({raw.size(0), 3});
  for (const bool leaky : {false, true}) {
    for (const auto& [dtype, tolerance] :
         {std::pair(torch::kFloat, 1e-4), std::pair(torch::kDouble, 1e-10)}) {
      const BijectionPtr map = make_planar_map(leaky, dtype, 3);
      EXPECT_LT(to_double((map->inverse(map->forward(x, raw).value, raw).value - x).abs().max()), tolerance);
    }
  }
}

TEST_P(PlanarTest, RootSolverConvergesForSteepAndFlatMaps) {
  const BijectionPtr map = make_planar_map(false, torch::kDouble, 1);
  const Tensor a = torch::logspace(-8, 1.5, 200, 10, torch::kDouble).unsqueeze(1);
  const Tensor x = torch::cat({a, -a});
  for (const double u : {-100.0, -5.0, 1e2, 1e4, 1e6}) {
    const Tensor raw = make_matrix({{1, u, 0}});
    EXPECT_TRUE(is_close(map->inverse(map->forward(x, raw).value, raw).value, x, kTolerance64)) << u;
  }
}

TEST_P(PlanarTest, RadialMapMatchesReferenceFormulaAndIsFiniteAtCenter) {
  const BijectionPtr map = amortized(maps::Radial{}, 2);
  const Tensor raw = make_matrix({{1, -1, 0, 6.9}});  // α = 1, and log γ is clipped to half of its limit
  const double beta = std::exp(3.45) - 1;
  EXPECT_TRUE(is_close(map->forward(make_matrix({{4, 3}}), raw).value,
                       make_matrix({{4 + beta * 3 / 6, 3 + beta * 4 / 6}}), 1e-6));
  expect_all_finite(*map, make_matrix({{1, -1}, {1e6, 0}}).unsqueeze(1),
                    make_matrix({{1, -1, 200, -200}, {1, -1, -200, 200}}));
}

INSTANTIATE_TEST_SUITE_P(Backends, PlanarTest, testing::Bool(), BackendFixture::get_param_name);

}  // namespace
}  // namespace dgm::test
