#include "contract/subjects.h"

namespace dgm::test {
namespace {

using CompositionTest = Fixture;

/// A minimal user-defined bijection, which overrides only do_forward and do_inverse.
class Doubling : public Bijection {
 public:
  explicit Doubling(int64_t features) : Bijection(features) {}

 private:
  Mapped do_forward(const Tensor& x, const Tensor& /*context*/) const override {
    return {2 * x, compute_log_det(x)};
  }
  Mapped do_inverse(const Tensor& y, const Tensor& /*context*/) const override {
    return {y / 2, -compute_log_det(y)};
  }
  static Tensor compute_log_det(const Tensor& x) { return torch::full_like(x, std::log(2.0)).sum(1); }
};

TEST_F(CompositionTest, CustomBijectionComposesWithBuiltIns) {
  const Flow flow(chain({autoregressive(maps::Spline{}, {2}), std::make_shared<Doubling>(2), reversal(2)}));
  const Tensor x = torch::randn({6, 2});
  EXPECT_TRUE(is_close(flow.log_prob(x), (-x.square() / 8 - 0.5 * std::log(8 * M_PI)).sum(1), kTolerance32));
  EXPECT_TRUE(throws_with_message<UsageError>([&] { flow.clone(); }, {"Doubling", "rebuild"}));
  EXPECT_TRUE(throws_with_message<UsageError>([&] { save(flow, get_path("m.dgm")); }, {"registry"}));
}

TEST_F(CompositionTest, AutoregressiveJacobianIsDenseLowerTriangular) {
  const BijectionPtr layer = autoregressive(maps::Spline{}, {6, 0, {{32, 32}, Activation::kTanh}});
  randomize_parameters(*layer);
  const Tensor x = torch::randn({1, 6}).requires_grad_();
  std::vector<Tensor> rows;
  for (const Tensor& output : layer->forward(x).value.unbind(1))
    rows.push_back(compute_gradients(output.sum(), {x})[0]);
  EXPECT_TRUE((torch::cat(rows) != 0).equal(torch::ones({6, 6}, torch::kBool).tril()));
}

TEST_F(CompositionTest, StateIncludesPermutation) {
  torch::manual_seed(1);
  const BijectionPtr first = random_permutation(20);
  torch::manual_seed(2);
  const BijectionPtr second = random_permutation(20);
  const Tensor x = torch::randn({2, 20});
  EXPECT_FALSE(second->forward(x).value.equal(first->forward(x).value));
  load_state_dict(*second, get_state_dict(*first));
  EXPECT_TRUE(second->forward(x).value.equal(first->forward(x).value));
  EXPECT_THROW(Permutation({0, 2, 2}), UsageError);
}

TEST_F(CompositionTest, Float64LayerPromotesWholeFlow) {
  const BijectionPtr layer = actnorm(2);
  layer->to(torch::kDouble);
  const Flow flow(chain({triangular(2), layer, lu_linear(2)}));
  EXPECT_EQ(flow.sample(3).dtype(), torch::kDouble);
  for (const Tensor& parameter : flow.parameters()) EXPECT_EQ(parameter.dtype(), torch::kDouble);
}

TEST_F(CompositionTest, PreservesElementOrderOfWideRowsAtAllBatchSizes) {
  const BijectionPtr layer = amortized(maps::Shift{}, 37);
  for (int64_t row_count = 1; row_count < 36; ++row_count) {
    const Tensor x = torch::randn({row_count, 40}).slice(1, 3);
    const Tensor shift = torch::randn({row_count, 37}).requires_grad_();
    const Tensor output_gradient = torch::randn({row_count, 37});
    const Tensor y = layer->forward(x, shift).value;
    EXPECT_TRUE(y.equal(x + shift)) << row_count;
    EXPECT_TRUE(compute_gradients((y * output_gradient).sum(), {shift})[0].equal(output_gradient))
        << row_count;
  }
}

TEST_F(CompositionTest, ChainRejectsEmptyOrMismatchedLayers) {
  EXPECT_TRUE(
      throws_with_message<UsageError>([] { chain({reversal(2), reversal(3)}); }, {"part 1", "features=3"}));
  EXPECT_THROW(chain({}), UsageError);
}

TEST_F(CompositionTest, SharedLayerAccumulatesGradients) {
  const BijectionPtr layer = autoregressive(maps::Spline{}, {3, 0, {{8}, Activation::kTanh}});
  randomize_parameters(*layer);
  layer->to(torch::kDouble);
  const Flow flow(chain({layer, reversal(3), layer}));
  const Tensor x = torch::randn({4, 3}, torch::kDouble);
  expect_correct_gradients([&] { return flow.log_prob(x).sum(); }, layer->parameters());
}

}  // namespace
}  // namespace dgm::test
