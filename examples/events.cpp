// A simulation that draws and scores one event at a time, from threads of its own.

#include <dgm/dgm.h>

#include <future>
#include <iostream>
#include <numbers>

namespace {

constexpr int kThreads = 4;
constexpr int kEvents = 50'000;

double mean_score(const std::shared_ptr<const dgm::Model>& model, int seed) {
  dgm::Evaluator evaluator(model);  // one for each thread
  std::mt19937_64 engine(seed);
  std::array<double, 2> event{};
  double sum = 0;
  for (int i = 0; i < kEvents; ++i) {
    evaluator.sample(engine, event);
    sum += evaluator.log_prob(event);
  }
  return sum / kEvents;
}

}  // namespace

int main() try {
  // An untrained flow is the standard normal, whose mean score is minus its entropy.
  const std::shared_ptr<const dgm::Model> model = dgm::make_model("nsf", 2, 0, {{"hidden", "16"}});
  std::array<std::future<double>, kThreads> threads;
  for (int i = 0; i < kThreads; ++i) threads[i] = std::async(std::launch::async, mean_score, model, i);
  double mean = 0;
  for (std::future<double>& thread : threads) mean += thread.get() / kThreads;

  const double exact = -std::log(2 * std::numbers::pi * std::numbers::e);
  std::cout << "mean score: " << mean << "\nexactly: " << exact << "\n";
  return std::abs(mean - exact) < 0.01 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
