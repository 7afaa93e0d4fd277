// Composes a flow from built-in layers and a bijection of your own, and fits it to positive data.

#include <dgm/dgm.h>

#include <iostream>
#include <numbers>

namespace {

class Sinh : public dgm::Bijection {
 public:
  explicit Sinh(int64_t features) : Bijection(features) {}

 private:
  dgm::Mapped do_forward(const torch::Tensor& x, const torch::Tensor& /*context*/) const override {
    return {x.sinh(), x.cosh().log().sum(1)};
  }
  dgm::Mapped do_inverse(const torch::Tensor& y, const torch::Tensor& /*context*/) const override {
    return {y.asinh(), -y.square().log1p().sum(1) / 2};
  }
};

torch::Tensor draw_data(int64_t rows) {
  const torch::Tensor z = torch::randn({2, rows});
  return torch::stack({z[0], z[0].sin() + z[1] / 2}, 1).exp();
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  // From the base to the data.
  dgm::Flow flow(dgm::chain({dgm::stacked(dgm::maps::Planar{.count = 8}, {.features = 2}),
                             dgm::inverted(dgm::autoregressive(dgm::maps::Spline{}, {.features = 2})),
                             std::make_shared<Sinh>(2), dgm::actnorm(2),
                             dgm::elementwise(dgm::maps::Exp{}, {.features = 2})}),
                 std::make_shared<dgm::DiagonalNormal>(2));
  dgm::train(flow, {draw_data(5000)}, {.epochs = 20});

  // Minus the entropy of two log-normals, with deviations 1 and 0.5 and logarithms of mean 0.
  const double best = -std::log(2 * std::numbers::pi * std::numbers::e * 0.5);
  const double mean = flow.log_prob(draw_data(50'000)).mean().item<double>();
  std::cout << "mean log-density: " << mean << ", of at most " << best << "\n";
  return std::abs(mean - best) < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
