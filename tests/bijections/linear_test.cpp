#include "support/support.h"

namespace dgm::test {
namespace {

using LinearTest = Fixture;

TEST_F(LinearTest, DataDependentInitStandardizesAndWhitens) {
  const Tensor x =
      torch::randn({5000, 3}).mm(make_matrix({{2, 1, 0}, {0, 1, -3}, {0, 0, 1}}).to(torch::kFloat)) + 7;
  for (const Direction direction : {Direction::kForward, Direction::kInverse}) {
    const auto initialize_and_map = [&](const BijectionPtr& layer) {
      layer->initialize(direction, x, {});
      return layer->map(direction, x).value;
    };
    const Tensor scaled = initialize_and_map(actnorm(3));
    EXPECT_TRUE(is_close(scaled.mean(0), torch::zeros(3), kTolerance32));
    EXPECT_TRUE(is_close(scaled.var(0, false), torch::ones(3), kTolerance32));
    const Tensor whitened = initialize_and_map(triangular(3));
    EXPECT_TRUE(is_close(whitened.mean(0), torch::zeros(3), kTolerance32));
    EXPECT_TRUE(is_close(whitened.t().cov(), torch::eye(3), 0.01));
  }
}

TEST_F(LinearTest, DataDependentInitIsSkippedAfterLoad) {
  for (const char* name : {"maf", "planar"}) {
    const std::shared_ptr<Model> model = make_model(name, 1);
    model->initialize(make_matrix({{0}, {2}}), {});
    save(*model, get_path("m.dgm"));
    const std::shared_ptr<Model> loaded = load(get_path("m.dgm"));
    loaded->train();
    loaded->initialize(make_matrix({{100}, {104}}), {});
    EXPECT_TRUE(is_close(loaded->encode(make_matrix({{100}, {104}})), make_matrix({{99}, {103}}), 1e-6));
  }
}

TEST_F(LinearTest, LuLinearLearnsRotation) {
  const Tensor rotation = make_matrix({{0.6, 0.8}, {-0.8, 0.6}}).to(torch::kFloat);
  const Tensor laplace = torch::rand({4000, 2}).log() * torch::randn({4000, 2}).sign();
  const auto compute_valid_loss = [&](const BijectionPtr& layer) {
    Flow flow(layer, std::make_shared<StudentT>(torch::full({2}, 3)));
    return train(flow, {laplace.mm(rotation)}, {.epochs = 40, .learning_rate = 0.02}).best_valid_loss.value();
  };
  EXPECT_LT(compute_valid_loss(lu_linear(2)), compute_valid_loss(triangular(2)) - 0.05);
}

}  // namespace
}  // namespace dgm::test
