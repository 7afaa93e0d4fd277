#include "contract/subjects.h"

#include <fmt/format.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/cuda.h>
#include <torch/utils.h>

#include "backends/cpu/simd/targets.h"
// Must follow targets.h, which configures Highway.
#include <hwy/targets.h>

namespace dgm::test {
namespace {

struct Shape {
  int64_t features, context;
};

/// Returns settings for a small, fast model whose layer widths are not multiples of the block size.
Settings make_small_settings(const ModelSpec& spec) {
  const Settings overrides = {
      {"hidden", "13,9"},
      {"transforms", "3"},
      {"bins", "5"},
      {"components", "3"},
      {"eval_samples", "6"},
      {"members", "nsf transforms=2 hidden=7 bins=4; made hidden=9 components=2; gmm components=2"}};
  Settings settings;
  for (const Option& option : spec.options) {
    if (overrides.contains(option.name)) settings[option.name] = overrides.at(option.name);
  }
  return settings;
}

/// Returns a recipe for every registered model, and one for each setting that changes a model's formula.
std::map<std::string, Recipe> make_recipes() {
  std::map<std::string, Recipe> recipes;
  const auto add_recipe = [&](const std::string& model, const std::string& key = "",
                              const std::string& value = "") {
    Settings settings = make_small_settings(registry().find(model));
    if (!key.empty()) settings[key] = value;
    recipes.emplace(key.empty() ? model : model + "_" + value, registry().recipe(model, settings));
  };
  for (const ModelSpec& spec : registry().models()) add_recipe(spec.name);
  add_recipe("planar", "activation", "leaky_relu");
  add_recipe("bayes-net", "conditional", "spline");
  add_recipe("bayes-net", "conditional", "linear");
  for (const char* type : {"diagonal", "tied", "spherical"}) add_recipe("gmm", "covariance", type);
  add_recipe("dlgm", "posterior", "planar");
  add_recipe("dlgm", "posterior", "iaf");
  add_recipe("dlgm", "rank", "2");
  return recipes;
}

template <class M>
std::vector<Subject<M>> replicate_per_device(std::vector<Subject<M>> subjects) {
  for (Subject<M>& subject : subjects) std::ranges::replace(subject.name, '-', '_');
  if (!torch::cuda::is_available()) return subjects;
  for (size_t i = 0, count = subjects.size(); i < count; ++i) {
    subjects.push_back({subjects[i].name + "_cuda", subjects[i].create, torch::Device(torch::kCUDA, 0)});
  }
  return subjects;
}

/// If `recipe` supports a graph, the result includes one in which later features are parents of earlier ones.
Variables make_variables(const Recipe& recipe, Shape shape) {
  Variables variables{shape.features, shape.context};
  for (int64_t i = 1; recipe.abilities.graph && i < shape.features; ++i)
    variables.graph.push_back({i, (i - 1) / 2});
  return variables;
}

std::shared_ptr<Model> make_table_model(const Recipe& recipe, Shape shape) {
  Schema schema = make_real_schema(shape.features, shape.context);
  schema.graph = make_variables(recipe, shape).graph;
  auto model = std::make_shared<TableModel>(schema, recipe);
  const Tensor context = shape.context > 0 ? 2 * torch::randn({50, shape.context}, torch::kDouble) : Tensor();
  model->initialize(0.5 + 0.7 * torch::randn({50, shape.features}, torch::kDouble), context);
  return model;
}

std::vector<Subject<Model>> make_models(const std::vector<Shape>& unwrapped_shapes,
                                        const std::vector<Shape>& table_shapes) {
  std::vector<Subject<Model>> subjects;
  for (const auto& [name, recipe] : make_recipes()) {
    for (const Shape shape : unwrapped_shapes) {
      subjects.push_back({fmt::format("{}_{}_given_{}", name, shape.features, shape.context),
                          [=] { return recipe.build(make_variables(recipe, shape)); }});
    }
    for (const Shape shape : table_shapes) {
      subjects.push_back({fmt::format("{}_table_{}_given_{}", name, shape.features, shape.context),
                          [=] { return make_table_model(recipe, shape); }});
    }
  }
  return subjects;
}

std::vector<Subject<Bijection>> make_layers() {
  const maps::Spline spline{.bins = 4, .bound = 2};
  const auto make_options = [](int64_t features, int64_t context, Activation activation) {
    return LayerOptions{features, context, {{11, 17}, activation}};
  };
  return {
      {"autoregressive_silu", [=] { return autoregressive(spline, make_options(4, 2, Activation::kSilu)); }},
      {"autoregressive_narrow", [=] { return autoregressive(spline, {9, 0, {{3}, Activation::kTanh}}); }},
      {"autoregressive_linear", [=] { return autoregressive(spline, {3, 1, {{}}}); }},
      {"coupling_elu", [=] { return coupling(spline, make_options(5, 0, Activation::kElu)); }},
      {"elementwise_spline", [=] { return elementwise(spline, {3}); }},
      {"circular_spline",
       [=] { return autoregressive(maps::Spline{4, 1.2, true}, make_options(3, 1, Activation::kTanh)); }},
      {"affine", [=] { return elementwise(maps::Affine{}, make_options(3, 2, Activation::kTanh)); }},
      {"exp", [] { return elementwise(maps::Exp{}, {2}); }},
      {"softplus", [] { return elementwise(maps::Softplus{}, {2}); }},
      {"sigmoid", [] { return elementwise(maps::Sigmoid{}, {2}); }},
      {"sinh_arcsinh", [] { return elementwise(maps::SinhArcsinh{}, {3}); }},
      {"lu_linear", [] { return lu_linear(4); }},
      {"amortized_spline", [=] { return amortized(spline, 2); }},
      {"amortized_planar_twice",
       [] { return chain({amortized(maps::Planar{}, 2), reversal(2), amortized(maps::Planar{}, 2)}); }},
      {"amortized_radial", [] { return amortized(maps::Radial{2}, 3); }},
      {"permutation", [] { return random_permutation(6); }},
      {"standardize", [] { return std::make_shared<Standardize>(3); }},
      {"mixed_chain",
       [=] {
         return chain({autoregressive(spline, make_options(3, 2, Activation::kTanh)),
                       std::make_shared<Standardize>(3),
                       inverted(coupling(spline, make_options(3, 0, Activation::kSilu)))});
       }},
  };
}

std::vector<Subject<Model>> make_composed_models() {
  std::vector<Subject<Model>> subjects;
  subjects.push_back(
      {"decoder", [] { return std::make_shared<Decoder>(Variables{2, 1}, NetworkOptions{{7}}, 1); }});
  subjects.push_back({"flow_with_gmm_base", [] {
                        return std::make_shared<Flow>(
                            lu_linear(2), std::make_shared<GaussianMixture>(2, 0, MixtureOptions{3}));
                      }});
  const auto make_student_t = [] { return std::make_shared<StudentT>(torch::tensor({3.0, 9.0})); };
  subjects.push_back({"student_t", make_student_t});
  subjects.push_back({"flow_with_mixture_base", [=] {
                        const auto mixture = std::make_shared<Mixture>(std::vector<std::shared_ptr<Model>>{
                            make_student_t(), std::make_shared<FullNormal>(2),
                            make_model("radial", 2, 1, {{"transforms", "2"}})});
                        return std::make_shared<Flow>(
                            chain({elementwise(maps::SinhArcsinh{}, {2}), lu_linear(2)}), mixture);
                      }});
  subjects.push_back({"flow_with_normal_base", [] {
                        return std::make_shared<Flow>(elementwise(maps::Exp{}, {1}),
                                                      std::make_shared<DiagonalNormal>(1));
                      }});
  return subjects;
}

}  // namespace

std::vector<Subject<Model>> make_model_subjects() {
  return replicate_per_device(make_models({{1, 0}, {1, 2}, {5, 0}}, {{4, 3}}));
}

std::vector<Subject<Model>> make_low_dimensional_subjects() {
  std::vector<Subject<Model>> subjects = make_models({{2, 0}}, {{1, 0}, {1, 1}, {2, 1}});
  // Models with an inexact density are tested against quadrature over z in tests/latent.
  const InitScope init_scope(0);
  std::erase_if(subjects, [](const Subject<Model>& subject) { return !subject.create()->is_exact(); });
  subjects.append_range(make_composed_models());
  return replicate_per_device(subjects);
}

std::vector<Subject<Model>> make_composed_subjects() {
  std::vector<Subject<Model>> subjects = make_composed_models();
  subjects.push_back({"gmm_by_gradients", [] {
                        return std::make_shared<GaussianMixture>(
                            Variables{3, 1, {0, 3, 0}},
                            MixtureOptions{.components = 2, .use_gradients = true});
                      }});
  for (const Subject<Bijection>& layer : make_layers()) {
    subjects.push_back({layer.name, [=] {
                          const std::shared_ptr<Bijection> bijection = layer.create();
                          return std::make_shared<Flow>(
                              bijection, std::make_shared<DiagonalNormal>(bijection->features()));
                        }});
  }
  return replicate_per_device(subjects);
}

std::vector<Subject<Model>> make_mixed_subjects() {
  std::vector<Subject<Model>> subjects;
  for (const auto& entry : make_recipes()) {
    const Recipe recipe = entry.second;
    if (!recipe.abilities.categories || !recipe.abilities.terms) continue;
    Schema schema{{{"x0"},
                   Column::make_text("kind", {"a", "b", "c"}),
                   Column::make_real("two", torch::full({2}, 2)),
                   {"x3"}},
                  {Column::make_text("side", {"l", "r"})}};
    if (recipe.abilities.graph) schema.graph = {{0, 1}, {1, 3}, {2, 3}, {4, 0}};
    subjects.push_back({entry.first, [=] { return std::make_shared<TableModel>(schema, recipe); }});
  }
  return replicate_per_device(subjects);
}

Schema make_raw_schema() {
  return {{{.name = "amount", .values = {0}, .range = {.low = 0}},
           Column::make_text("kind", {"a", "b", "c"}),
           {.name = "angle", .range = {-1, 3, true}},
           {.name = "day", .grid = {1}, .clock = Clock::kDate},
           {.name = "share", .values = {0.5, 1}, .range = {0, 1}}},
          {Column::make_text("side", {"l", "r"})}};
}

std::vector<Subject<Model>> make_raw_subjects() {
  std::vector<Subject<Model>> subjects;
  for (const auto& entry : make_recipes()) {
    const Recipe recipe = entry.second;
    if (entry.first == "bayes-net_linear") continue;
    subjects.push_back({entry.first + "_raw", [=] {
                          Schema schema = make_raw_schema();
                          if (recipe.abilities.graph) schema.graph = {{1, 0}, {0, 2}, {2, 4}};
                          auto model = std::make_shared<TableModel>(schema, recipe);
                          const Tensor u = torch::rand({5, 400}, torch::kDouble);
                          model->initialize_columns(
                              torch::stack({(at::special_ndtri(u[0])).exp(), (3 * u[1]).floor(), 4 * u[2] - 1,
                                            (30 * u[3]).floor(), u[4]},
                                           1),
                              u[0].round().unsqueeze(1));
                          return model;
                        }});
  }
  return replicate_per_device(subjects);
}

std::vector<Subject<Model>> make_constrained_subjects() {
  const Schema schema{
      .features =
          {{.name = "rating",
            .type = ColumnType::kCategorical,
            .values = {1, 2, 3},
            .grid = {1},
            .has_missing_values = true},
           {.name = "amount", .support = {.low = 0}, .limits = {-50, 50}, .has_missing_values = true},
           {"total"},
           {.name = "start", .grid = {1}, .clock = Clock::kDate, .weekly_cycle = {1, 2, 3, 1, 1, 2, 1}},
           {.name = "end", .grid = {1}, .clock = Clock::kDate},
           Column::make_text("band", {"high", "low"})},
      .context = {Column::make_text("side", {"l", "r"})},
      .relations = {{Relation::Kind::kOrder, 4, {3}},
                    {Relation::Kind::kLinear, 2, {0, 1}, {1, 1}},
                    {Relation::Kind::kMapping, 5, {0}, {1, 1, 0}}}};
  std::vector<Subject<Model>> subjects;
  for (const ModelSpec& spec : registry().models()) {
    subjects.push_back(
        {spec.name + "_constrained", [=, recipe = registry().recipe(spec.name, make_small_settings(spec))] {
           return std::make_shared<TableModel>(schema, recipe);
         }});
  }
  return replicate_per_device(subjects);
}

std::vector<Subject<Model>> make_embedding_subjects() {
  std::vector<Subject<Model>> subjects = make_models({{3, 0}}, {{4, 3}});
  const Schema image_schema{.features = {Column::make_level("x0", 255), Column::make_level("x1", 255),
                                         Column::make_level("x2", 255)}};
  subjects.push_back({"dlgm_images", [=] {
                        return std::make_shared<TableModel>(
                            image_schema,
                            registry().recipe("dlgm", {{"hidden", "3"}, {"eval_samples", "600"}}));
                      }});
  subjects = replicate_per_device(subjects);
  subjects.append_range(make_raw_subjects());
  subjects.append_range(make_constrained_subjects());
  return subjects;
}

std::vector<Subject<Bijection>> make_bijection_subjects() {
  std::vector<Subject<Bijection>> subjects = make_layers();
  const InitScope init_scope(0);
  for (const Subject<Model>& model : make_models({{1, 0}, {1, 2}, {5, 0}, {4, 3}}, {})) {
    if (model.create()->as<Flow>() == nullptr) continue;
    subjects.push_back({model.name, [=] { return model.create()->as<Flow>()->bijection(); }});
  }
  return replicate_per_device(subjects);
}

std::vector<Tensor> collect_leaves(const torch::nn::Module& module, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> leaves = module.parameters();
  for (const Tensor& input : inputs) {
    if (input.defined()) leaves.push_back(input.requires_grad_());
  }
  return leaves;
}

std::vector<Tensor> compute_gradients(const Tensor& output, const std::vector<Tensor>& leaves,
                                      bool create_graph) {
  std::vector<Tensor> gradients(leaves.size());
  if (output.requires_grad())
    gradients = torch::autograd::grad({output}, leaves, {}, true, create_graph, true);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = torch::zeros_like(leaves[i]);
  }
  return gradients;
}

void expect_correct_gradients(const std::function<Tensor()>& compute_scalar,
                              const std::vector<Tensor>& leaves) {
  constexpr double kStep = 1e-7;
  const std::vector<Tensor> gradients = compute_gradients(compute_scalar(), leaves);
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Tensor direction = torch::randn(leaves[i].sizes(), torch::kDouble).to(leaves[i].device());
    const Tensor original_value = leaves[i].detach().clone();
    const auto evaluate_segment = [&](double step) {
      leaves[i].detach().copy_(original_value + step * direction);
      return compute_scalar().detach();
    };
    const Tensor difference = (evaluate_segment(kStep) - evaluate_segment(-kStep)) / (2 * kStep);
    leaves[i].detach().copy_(original_value);
    EXPECT_TRUE(is_close((gradients[i] * direction).sum(), difference, kFiniteDifferenceTolerance))
        << "leaf " << i;
  }
}

void for_each_simd_target(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
    hwy::SetSupportedTargetsForTest(0);
  }
}

}  // namespace dgm::test
