// Trains a model of mass ~ N(3, 2²) and speed ~ N(3, 2²), and exports it for load_export.cpp and
// load_export.py.

#include <dgm/dgm.h>

#include <iostream>

int main() try {
  torch::manual_seed(0);
  const torch::Tensor x = 3 + 2 * torch::randn({20'000, 2}, torch::kDouble);

  dgm::TableModel model({dgm::infer_columns({"mass", "speed"}, x)}, dgm::registry().recipe("maf"));
  dgm::train(model, {x}, {.epochs = 5});
  dgm::export_torchscript(model, "normal.pt");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
