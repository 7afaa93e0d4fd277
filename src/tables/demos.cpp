// Deterministic synthetic data sets with two columns.

#include <map>
#include <numbers>
#include <ranges>

#include "core/checks.h"
#include "dgm/core/random.h"
#include "tables/readers.h"

namespace dgm {
namespace {

using torch::Tensor;
constexpr double kPi = std::numbers::pi;

Tensor convert_from_polar(const Tensor& radius, const Tensor& angle) {
  return at::stack({radius * angle.cos(), radius * angle.sin()}, 1);
}

// Each generator takes uniform `u` and `v` [rows] and standard normal `noise` [rows, 2].
Tensor generate_moons(const Tensor& u, const Tensor& v, const Tensor& noise) {
  const Tensor is_lower_moon = (v < 0.5).to(torch::kDouble);
  return convert_from_polar(1 - 2 * is_lower_moon, kPi * u) +
         at::stack({is_lower_moon, is_lower_moon / 2}, 1) + 0.08 * noise;
}

Tensor generate_rings(const Tensor& u, const Tensor& v, const Tensor& noise) {
  return convert_from_polar(1 + (3 * v).floor(), 2 * kPi * u) + 0.1 * noise;
}

Tensor generate_spirals(const Tensor& u, const Tensor& v, const Tensor& noise) {
  return convert_from_polar(at::where(v < 0.5, -3, 3) * u.sqrt(), 3 * kPi * u.sqrt()) + 0.1 * noise;
}

Tensor generate_blobs(const Tensor& u, const Tensor& /*v*/, const Tensor& noise) {
  return convert_from_polar(torch::full_like(u, 3), (8 * u).floor() * kPi / 4) + 0.3 * noise;
}

}  // namespace

std::unique_ptr<Table> make_demo_table(const std::string& demo) {
  constexpr int64_t kRows = 5000;
  const std::map<std::string, decltype(&generate_moons)> demos = {{"moons", generate_moons},
                                                                  {"rings", generate_rings},
                                                                  {"spirals", generate_spirals},
                                                                  {"blobs", generate_blobs}};
  if (!demos.contains(demo)) {
    const auto names = std::views::keys(demos);
    fail_unknown("demo", demo, {names.begin(), names.end()});
  }
  const at::Generator generator = make_generator(0);
  const Tensor uniform = torch::rand({2, kRows}, generator, torch::kDouble);
  const Tensor noise = torch::randn({kRows, 2}, generator, torch::kDouble);
  return make_array_table("demo:" + demo, demos.at(demo)(uniform[0], uniform[1], noise));
}

}  // namespace dgm
