#include "dgm/train/optimizer.h"

#include <torch/optim/adamw.h>

#include "support/support.h"
#include "train/model_loss.h"

namespace dgm::test {
namespace {

using OptimizerTest = BackendFixture;
INSTANTIATE_TEST_SUITE_P(Backends, OptimizerTest, testing::Bool(), BackendFixture::get_param_name);

TEST_P(OptimizerTest, MatchesLibTorchAdamWWithClipping) {
  const Tensor weights = torch::randn({131, 150}, torch::kDouble).requires_grad_();
  const Tensor reference_weights = weights.detach().clone().requires_grad_();
  Optimizer optimizer({weights}, 0.1, 2);
  optimizer.set_learning_rate(0.05);
  torch::optim::AdamW reference({reference_weights}, torch::optim::AdamWOptions(0.05).weight_decay(0.1));
  for (int step = 0; step < 20; ++step) {
    const double loss_scale = step % 2 == 0 ? 10 : 0.01;  // the gradient is clipped on even steps only
    optimizer.step(loss_scale * weights.t().sin().sum());
    reference.zero_grad();
    (loss_scale * reference_weights.sin().sum()).backward();
    reference_weights.grad().div_(std::max(1.0, to_double(reference_weights.grad().norm()) / 2));
    reference.step();
  }
  EXPECT_TRUE(is_close(weights, reference_weights, 1e-6));
}

TEST_P(OptimizerTest, FusedFlowStepMatchesAutogradWithRowWeightsAndSharedLayer) {
  const BijectionPtr shared_layer = autoregressive(maps::Spline{}, {3, 2, {{19, 7}}});
  Flow flow(inverted(chain({shared_layer, reversal(3), stacked(maps::Planar{2}, {3}), shared_layer})));
  randomize_parameters(flow);
  flow.to(torch::kDouble);
  flow.parameters().back().requires_grad_(false);
  const std::shared_ptr<Flow> reference_flow = clone_module(flow);
  const Dataset rows{torch::randn({300, 3}, torch::kDouble), torch::randn({300, 2}, torch::kDouble),
                     torch::rand({300}, torch::kDouble)};
  Optimizer flow_optimizer(flow.parameters(), 0.1, 5);
  Optimizer reference_optimizer(reference_flow->parameters(), 0.1, 5);
  for (Optimizer* optimizer : {&flow_optimizer, &reference_optimizer}) optimizer->set_learning_rate(0.01);
  for (int step = 0; step < 3; ++step) {
    ModelLoss(flow).take_step(rows, {}, flow_optimizer);
    const PortableScope portable;
    reference_optimizer.step(-(reference_flow->log_prob(rows.x, rows.context) * rows.weight).mean());
  }
  EXPECT_NEAR(flow_optimizer.take_statistics().mean_loss, reference_optimizer.take_statistics().mean_loss,
              1e-6);
  EXPECT_TRUE(
      is_close(flow.log_prob(rows.x, rows.context), reference_flow->log_prob(rows.x, rows.context), 1e-6));
}

TEST_P(OptimizerTest, WeightDecaySkipsLocationParameter) {
  DiagonalNormal model(1);
  train(model, {1000 + torch::randn({500, 1})}, {.epochs = 20, .valid_fraction = 0});
  EXPECT_NEAR(to_double(model.mean()), 1000, 0.2);
}

TEST_P(OptimizerTest, NonFiniteStepDoesNotChangeState) {
  const Tensor weights = torch::ones(3).requires_grad_();
  const Tensor reference_weights = torch::ones(3).requires_grad_();
  Optimizer optimizer({weights}, 0.1, 5);
  optimizer.set_learning_rate(0.1);
  optimizer.step(weights.sum() * NAN);
  optimizer.step((weights - 1).sqrt().sum());  // a finite loss with an infinite gradient
  optimizer.step(weights.sum() + INFINITY);
  EXPECT_TRUE(weights.equal(reference_weights));
  optimizer.step(weights.square().sum());
  const Optimizer::Statistics statistics = optimizer.take_statistics();
  EXPECT_EQ(statistics.steps, 4);
  EXPECT_EQ(statistics.skipped_steps, 3);
  EXPECT_EQ(statistics.mean_loss, 3);

  Optimizer reference_optimizer({reference_weights}, 0.1, 5);
  reference_optimizer.set_learning_rate(0.1);
  reference_optimizer.step(reference_weights.square().sum());
  EXPECT_TRUE(weights.equal(reference_weights));
}

}  // namespace
}  // namespace dgm::test
