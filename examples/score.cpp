// Scores a row with a saved model: `score MODEL NUMBER...`. Without arguments, it first trains and saves a
// model of a normal distribution, and checks the score against the true density.

#include <dgm/dgm.h>

#include <iostream>
#include <numbers>

namespace {

void train_and_save(const std::string& path) {
  const torch::Tensor x = 3 + 2 * torch::randn({20'000, 2});
  const std::shared_ptr<dgm::Model> model = dgm::make_model("gmm", 2, 0, {{"components", "1"}});
  dgm::train(*model, {x});
  dgm::save(*model, path);
}

double load_and_score(const std::string& path, const std::vector<double>& row) {
  const std::shared_ptr<dgm::Model> model = dgm::load(path);
  const torch::InferenceMode no_gradients;
  const double log_prob = model->log_prob(torch::tensor(row, torch::kDouble)).item<double>();
  std::cout << "log-density: " << log_prob << "\n";
  return log_prob;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::vector<double> row;
    for (int i = 2; i < argc; ++i) row.push_back(std::stod(argv[i]));
    load_and_score(argv[1], row);
    return 0;
  }
  torch::manual_seed(0);
  train_and_save("normal.dgm");
  // One deviation from the mean.
  const double exact = -std::log(2 * std::numbers::pi * 4) - 0.5;
  const double log_prob = load_and_score("normal.dgm", {5, 3});
  std::cout << "exactly: " << exact << "\n";
  return std::abs(log_prob - exact) < 0.05 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
