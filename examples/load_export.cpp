// Uses what export.cpp wrote. It links LibTorch, and nothing of dgm's.

#include <torch/csrc/jit/api/module.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/types.h>

#include <iostream>
#include <numbers>

int main() try {
  torch::jit::Module model = torch::jit::load("normal.pt");
  const torch::Tensor x = model.run_method("sample", 10'000).toTensor();
  const torch::Tensor log_prob = model.forward({x}).toTensor();

  const auto mean = log_prob.mean().item<double>();
  const double exact = -std::log(2 * std::numbers::pi * std::numbers::e * 4);
  std::cout << model.attr("columns") << "\nmean score: " << mean << "\nexactly: " << exact << "\n";
  return std::abs(mean - exact) < 0.08 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
