// Defines a bijection with a weight, registers a model that uses it, and trains, saves and loads that model.

#include <dgm/dgm.h>

#include <iostream>
#include <numbers>

namespace {

// Scales every feature after the first by exp(slope x0).
class Funnel : public dgm::Bijection {
 public:
  Funnel(int64_t features, double slope)
      : Bijection(features), slope_(register_parameter("slope", torch::full({}, slope))) {}

 private:
  dgm::Mapped do_forward(const torch::Tensor& x, const torch::Tensor& /*context*/) const override {
    return stretch(x, slope_);
  }
  dgm::Mapped do_inverse(const torch::Tensor& y, const torch::Tensor& /*context*/) const override {
    return stretch(y, -slope_);
  }
  dgm::Mapped stretch(const torch::Tensor& x, const torch::Tensor& slope) const {
    const torch::Tensor first = x.slice(1, 0, 1);
    const torch::Tensor log_scale = slope * first;
    return {torch::cat({first, x.slice(1, 1) * log_scale.exp()}, 1), (features() - 1) * log_scale.squeeze(1)};
  }

  torch::Tensor slope_;
};

void register_funnel() {
  dgm::registry().add({.name = "funnel",
                       .summary = "a normal distribution whose width follows its first feature",
                       .options = {dgm::Option::real("slope", 0, -10, 10, "where the slope starts")},
                       .builder = [](const dgm::Variables& variables, const dgm::Options& options) {
                         return std::make_shared<dgm::Flow>(
                             std::make_shared<Funnel>(variables.features, options.real("slope")));
                       }});
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  const torch::Tensor z = torch::randn({2, 20'000});
  const torch::Tensor x = torch::stack({z[0], z[1] * (0.75 * z[0]).exp()}, 1);
  const torch::Tensor exact = -z.square().sum(0) / 2 - std::log(2 * std::numbers::pi) - 0.75 * z[0];

  register_funnel();
  const std::shared_ptr<dgm::Model> model = dgm::make_model("funnel", 2, 0, {{"slope", "0.1"}});
  dgm::train(*model, {x});
  dgm::save(*model, "funnel.dgm");
  const torch::Tensor log_prob = dgm::load("funnel.dgm")->log_prob(x);

  const double gap = (log_prob - exact).abs().mean().item<double>();
  std::cout << "mean distance from the true log-density: " << gap << " nats\n";
  return gap < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
