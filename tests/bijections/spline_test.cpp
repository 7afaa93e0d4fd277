#include <torch/utils.h>

#include "contract/subjects.h"

namespace dgm::test {
namespace {

class SplineTest : public BackendFixture {
 protected:
  static BijectionPtr make_spline(const Tensor& raw, double bound) {
    const BijectionPtr layer =
        elementwise(maps::Spline{.bins = static_cast<int>(raw.numel() + 1) / 3, .bound = bound}, {1});
    layer->named_parameters()["network.bias0"].detach().copy_(raw);
    return layer;
  }
};

// Equation 4 of Durkan et al., written out for two bins with knots (-1, -1), (0.5, -0.5) and (1, 1).
TEST_P(SplineTest, MatchesReferenceFormula) {
  const auto invert_soft_clip = [](double value, double limit) { return value / (1 - value / limit); };
  const double raw_log_three = invert_soft_clip(std::log(3.0), 3.45);
  const BijectionPtr layer = make_spline(
      torch::tensor({raw_log_three, 0.0, 0.0, raw_log_three, invert_soft_clip(std::log(2.0), 6.9)}), 1);
  const double t = 0.4;
  const double s = 0.5 / 1.5;
  const double y = -1 + 0.5 * (s * t * t + 1 * t * (1 - t)) / (s + (2 + 1 - 2 * s) * t * (1 - t));
  const Mapped mapped = layer->forward(make_matrix({{-1 + 1.5 * t}, {0.5}}));
  EXPECT_TRUE(is_close(mapped.value, make_matrix({{y}, {-0.5}}), 1e-6));
  EXPECT_NEAR(to_double(mapped.log_det[1]), std::log(2.0), 1e-5);
}

TEST_P(SplineTest, InvertsExtremeParametersAtKnotsInFloat32) {
  for (const int phase : {0, 1}) {
    const Tensor raw =
        10 - 20 * ((torch::arange(23) + phase * (torch::arange(23) >= 8)) % 2).to(torch::kFloat);
    const Tensor heights = raw.slice(0, 8, 16).to(torch::kDouble);
    const Tensor knots =
        ((heights / (1 + heights.abs() / 3.45)).softmax(0).cumsum(0) * 6 - 3).to(torch::kFloat);
    std::vector<Tensor> neighbors = {torch::cat({torch::full({1}, -3.0), knots})};
    for (const double limit : {-4, 4}) {
      Tensor next = neighbors.front();
      for (int i = 0; i < 8; ++i) neighbors.push_back(next = next.nextafter(torch::full_like(next, limit)));
    }
    const Tensor y = std::get<0>(torch::cat(neighbors).clamp(-3, 3).sort());
    const Mapped x = make_spline(raw, 3)->inverse(y.unsqueeze(1));
    EXPECT_TRUE(is_all_finite(x.value) && is_all_finite(x.log_det));
    EXPECT_LE(to_double(x.value.abs().max()), 3);
    EXPECT_GE(to_double(x.value.squeeze(1).diff().min()), 0);
  }
}

TEST_P(SplineTest, TailInputsGiveFiniteGradients) {
  const BijectionPtr layer = make_spline(torch::randn(23), 3);
  for (const Direction direction : {Direction::kForward, Direction::kInverse}) {
    const Tensor x = make_matrix({{0.5}, {50}, {-1e6}, {1e30}});
    const std::vector<Tensor> leaves = collect_leaves(*layer, {x});
    const Mapped y = layer->map(direction, x);
    for (const Tensor& gradient : compute_gradients(y.value.sum() + y.log_det.sum(), leaves))
      EXPECT_TRUE(is_all_finite(gradient));
  }
}

TEST_P(SplineTest, IsIdentityInTailsAndAtBound) {
  const BijectionPtr layer = make_spline(torch::randn(23), 3);
  for (const Tensor& x : {make_matrix({{7}, {-8}}), make_matrix({{3}, {-3}})}) {
    for (const Mapped& y : {layer->forward(x), layer->inverse(x)}) {
      EXPECT_TRUE(is_close(y.value, x, 0));
      EXPECT_TRUE(is_close(y.log_det, torch::zeros(2), 0));
    }
  }
}

TEST_P(SplineTest, NanDoesNotPropagateAcrossRows) {
  const std::shared_ptr<Model> model = make_model("nsf", 2);
  randomize_parameters(*model);
  const Tensor scores = model->log_prob(make_matrix({{std::nan(""), 1}, {0.5, 1}}));
  EXPECT_TRUE(std::isnan(to_double(scores[0])));
  EXPECT_TRUE(is_close(scores[1], model->log_prob(make_matrix({{0.5, 1}}))[0], kTolerance32));
}

TEST_P(SplineTest, CircularSplineIsSmoothAtWrapAround) {
  const BijectionPtr layer = elementwise(maps::Spline{.bins = 5, .bound = M_PI, .circular = true}, {1});
  randomize_parameters(*layer, 1);
  layer->to(torch::kDouble);
  const Mapped endpoints = layer->forward(make_matrix({{-M_PI + 1e-12}, {M_PI - 1e-12}}));
  EXPECT_TRUE(is_close(endpoints.value, make_matrix({{-M_PI}, {M_PI}}), kTolerance64));
  EXPECT_TRUE(is_close(endpoints.log_det[0], endpoints.log_det[1], kTolerance64));
  EXPECT_GT(std::abs(to_double(endpoints.log_det[0])), 0.01);
  const Tensor x = 2 * torch::randn({30, 1}, torch::kDouble);
  EXPECT_TRUE(is_close(layer->forward(x + 6 * M_PI).value, layer->forward(x).value + 6 * M_PI, kTolerance64));
}

INSTANTIATE_TEST_SUITE_P(Backends, SplineTest, testing::Bool(), BackendFixture::get_param_name);

}  // namespace
}  // namespace dgm::test
