// Puts a flow on top of a torch::nn network, and trains both with a torch::optim loop. The target has two
// modes, which a network that predicts a mean would miss.

#include <dgm/dgm.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <iostream>
#include <numbers>

namespace {

struct Regressor : torch::nn::Module {
  // The flow models one number, given the body's 16 outputs as its context.
  torch::nn::Linear body = register_module("body", torch::nn::Linear(3, 16));
  std::shared_ptr<dgm::Model> head =
      register_module("head", dgm::make_model("nsf", 1, 16, {{"transforms", "2"}, {"hidden", "32"}}));

  torch::Tensor log_prob(const torch::Tensor& y, const torch::Tensor& x) {
    return head->log_prob(y, body(x).tanh());
  }
};

// y is the sum of x or its negative, plus noise.
constexpr double kNoise = 0.4;

torch::Tensor draw_targets(const torch::Tensor& x) {
  const torch::Tensor sum = x.sum(1, /*keepdim=*/true);
  return torch::randn_like(sum).sign() * sum + kNoise * torch::randn_like(sum);
}

torch::Tensor true_log_prob(const torch::Tensor& y, const torch::Tensor& x) {
  const auto bump = [&](const torch::Tensor& at) { return -((y.squeeze(1) - at) / kNoise).square() / 2; };
  return torch::logaddexp(bump(x.sum(1)), bump(-x.sum(1))) -
         std::log(2 * kNoise * std::sqrt(2 * std::numbers::pi));
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  Regressor network;
  torch::optim::Adam optimizer(network.parameters(), 3e-3);
  for (int step = 0; step < 2000; ++step) {
    const torch::Tensor x = torch::rand({512, 3});
    optimizer.zero_grad();
    const torch::Tensor loss = -network.log_prob(draw_targets(x), x).mean();
    loss.backward();
    optimizer.step();
  }

  const torch::Tensor x = torch::rand({50'000, 3});
  const torch::Tensor y = draw_targets(x);
  const double divergence = (true_log_prob(y, x) - network.log_prob(y, x)).mean().item<double>();
  std::cout << "divergence from the true density: " << divergence << " nats\n";
  return std::abs(divergence) < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
