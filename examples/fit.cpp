// From a CSV file to a saved model, and then to synthetic rows.

#include <dgm/api/fit.h>

#include <print>

int main(int argc, char** argv) {
  const std::string path = argc > 1 ? argv[1] : "demo:moons";
  const dgm::Logger logger{.on_warning = [](const std::string& text) { std::println(stderr, "{}", text); }};
  const dgm::FittedModel model = dgm::fit(path, {.model = "gmm", .logger = logger});
  model.save("table.dgm");
  model.sample(1000, {.out = "synthetic.csv"});
  return dgm::read_table("synthetic.csv")->rows() == 1000 ? 0 : 1;
}
