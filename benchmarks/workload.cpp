#include "workload.h"

#include "core/text.h"

namespace dgm::benchmarks {
namespace {

constexpr int kParents = 3;  // per graph node, sampled from the preceding nodes

const std::map<std::string, std::string>& get_named_workloads() {
  static const std::map<std::string, std::string> workloads = {
      {"coupling8", "nsf-coupling:8:transforms=6:hidden=64,64:bins=8:activation=relu:first=none"},
      {"nsf21", "nsf:21:transforms=5:hidden=128,128:bins=8:activation=relu:first=none"},
      {"maf43", "maf:43:transforms=5:hidden=256,256:activation=relu:first=none"},
      {"planar2", "planar:2:transforms=32:activation=leaky_relu:first=none"},
      {"gmm16", "gmm:16:components=32:init=random:restarts=1:em=200000"},
      {"gmm3", "gmm:3:components=8:init=random:restarts=1:em=1000000"},
      {"dlgm784",
       "dlgm:784:latent=50:hidden=200,200:activation=tanh:likelihood=bernoulli:eval_samples=8:batch=100"},
  };
  return workloads;
}

}  // namespace

std::vector<std::string> get_workload_names() {
  const auto names = std::views::keys(get_named_workloads());
  return {names.begin(), names.end()};
}

Workload::Workload(const std::string& name) {
  // A named workload may be followed by further fields.
  const size_t colon = std::min(name.find(':'), name.size());
  const auto preset = get_named_workloads().find(name.substr(0, colon));
  const std::vector<std::string> fields =
      split_list(preset != get_named_workloads().end() ? preset->second + name.substr(colon) : name, ':');
  Variables variables{parse_integer("features", fields.at(1))};
  Settings settings;
  for (const std::string& field : fields | std::views::drop(2)) {
    if (const size_t equals = field.find('='); equals != std::string::npos) {
      settings[field.substr(0, equals)] = field.substr(equals + 1);
    } else {
      variables.context = parse_integer("context", field);
    }
  }
  const auto extract_integer = [&](const std::string& key, int64_t default_value) {
    const auto entry = settings.extract(key);
    return entry ? parse_integer(key, entry.mapped()) : default_value;
  };
  batch = extract_integer("batch", 256);
  rows = extract_integer("rows", 4096);
  em_rows = extract_integer("em", fields.front() == "gmm" ? 20'000 : 0);
  for (int64_t i = 0, count = extract_integer("categories", 0); count > 0 && i < variables.features; ++i)
    variables.categories.push_back(i % 4 == 1 ? count : 0);
  if (fields.front().ends_with(".dgm")) {
    model = load(fields.front());
    return;
  }
  const Recipe recipe = registry().recipe(fields.at(0), settings);
  for (int64_t node = 1; recipe.abilities.graph && node < variables.features; ++node) {
    for (int i = 0; i < kParents; ++i)
      variables.graph.push_back({torch::randint(node, {}).item<int64_t>(), node});
  }
  model = recipe.build(variables);
}

Dataset Workload::generate_rows(int64_t count) const {
  const auto sample_normal = [&](int64_t width) {
    return torch::randn({count, width}, model->value_options());
  };
  const torch::Tensor x = sample_normal(model->features());
  for (int64_t i = 0; i < model->features(); ++i) {
    if (const int64_t categories = model->variables().get_category_count(i); categories > 0)
      x.select(1, i).random_(categories);
  }
  return {x, sample_normal(model->context())};
}

double Workload::count_multiply_adds() const {
  if (const auto* mixture = model->as<GaussianMixture>()) {
    const int64_t width = mixture->means().size(1);
    return static_cast<double>(mixture->components() * width * (width + 1)) / 2;
  }
  double count = 0;
  for (const auto& module : model->modules()) {
    const auto* network = module->as<MaskedNetwork>();
    for (size_t layer = 0; network != nullptr && layer < network->masks().size(); ++layer) {
      const torch::Tensor& mask = network->masks()[layer];
      count += static_cast<double>(network->weights()[2 * layer].numel()) *
               (mask.defined() ? mask.mean(torch::kDouble).item<double>() : 1);
    }
  }
  return count;
}

}  // namespace dgm::benchmarks
