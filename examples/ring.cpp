// Fits a flow to an unnormalised density, a ring with two modes, and then integrates it with the flow as the
// proposal.

#include <dgm/dgm.h>

#include <iostream>

namespace {

// The first test density of Rezende and Mohamed 2015.
torch::Tensor log_ring(const torch::Tensor& x) {
  const auto bump = [](const torch::Tensor& u, double at, double width) {
    return -((u - at) / width).square() / 2;
  };
  const torch::Tensor x0 = x.select(1, 0);
  return bump(x.norm(2, 1), 2, 0.4) + torch::logaddexp(bump(x0, -2, 0.6), bump(x0, 2, 0.6));
}

// The midpoint rule over [-6, 6]².
double log_z_by_quadrature() {
  const torch::Tensor axis = (torch::arange(1200, torch::kDouble) - 599.5) / 100;
  return log_ring(torch::cartesian_prod({axis, axis})).logsumexp(0).item<double>() + std::log(1e-4);
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  const std::shared_ptr<dgm::Model> flow = dgm::make_model("nsf", 2, 0, {{"hidden", "32,32"}});
  dgm::train_to_target(*flow, log_ring);

  const dgm::montecarlo::Estimate log_z = dgm::montecarlo::log_normalizer(*flow, log_ring);
  const auto radius = [](const torch::Tensor& x) { return x.norm(2, 1); };
  const dgm::montecarlo::Estimate mean = dgm::montecarlo::self_normalized(*flow, log_ring, radius);
  const double share = log_z.effective_samples / static_cast<double>(log_z.samples);
  const double exact = log_z_by_quadrature();
  std::cout << "log Z: " << log_z.value << " +- " << log_z.std_error << ", by quadrature " << exact << "\n"
            << "effective share of the draws: " << share << "\n"
            << "mean radius: " << mean.value << " +- " << mean.std_error << "\n";
  return std::abs(log_z.value - exact) < 3 * log_z.std_error && share > 0.9 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
