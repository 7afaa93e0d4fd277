#include "export/torchscript/script.h"

#include "core/checks.h"
#include "dgm/columns/table_model.h"
#include "export/torchscript/trace.h"

namespace dgm::torchscript {
namespace {

using torch::Tensor;

/// Returns `row_count` contexts that are valid for `model`, or an undefined tensor if it is unconditional.
Tensor sample_contexts(const Model& model, int64_t row_count, const at::Generator& generator) {
  if (model.context() == 0) return {};
  const auto* table_model = model.as<TableModel>();
  return table_model != nullptr
             ? table_model->sample_contexts(row_count, generator)
             : sample_noise({row_count, model.context()}, model.value_options(), generator);
}

void add_attributes(torch::jit::Module& module, const Model& model) {
  const auto* table_model = model.as<TableModel>();
  const auto add_attribute = [&](const std::string& name, const c10::IValue& value) {
    module.register_attribute(name, value.type(), value);
  };
  const auto to_string_list = [](const std::vector<std::string>& texts) {
    return c10::List<std::string>(texts);
  };
  const std::optional<Recipe>& recipe = get_inner_model(model).recipe();
  add_attribute("model", recipe ? recipe->model : "");
  add_attribute("features", model.features());
  add_attribute("context", model.context());
  add_attribute("noise_features", model.noise_features());
  add_attribute("exact", model.is_exact());
  if (table_model == nullptr) return;

  c10::Dict<std::string, c10::List<std::string>> labels;
  c10::Dict<std::string, std::string> types;
  for (const Column& column : table_model->schema().columns()) {
    if (!column.labels.empty()) labels.insert(column.name, to_string_list(column.labels));
    types.insert(column.name, column.get_description());
  }
  add_attribute("columns", to_string_list(get_column_names(table_model->schema().features)));
  add_attribute("context_columns", to_string_list(get_column_names(table_model->schema().context)));
  add_attribute("labels", labels);
  add_attribute("types", types);
}

/// Returns TorchScript source that validates and flattens the arguments of `method`, and calls its trace on
/// `chunk_rows` rows at a time to bound memory use.
std::string generate_wrapper_source(const Model& model, const Method& method, int64_t chunk_rows) {
  const auto generate_argument_check = [&](std::string_view name, int64_t width) {
    return fmt::format(R"(
    assert {0}.size()[-1:] == [{1}], "{0} must have shape [..., {1}], but has shape " + str({0}.size())
    {0} = {0}.to(device=self.{2}.device, dtype={3}))",
                       name, width, kReferenceBuffer,
                       model.as<TableModel>() != nullptr ? std::to_string(static_cast<int>(torch::kDouble))
                                                         : fmt::format("self.{}.dtype", kReferenceBuffer));
  };
  const bool is_conditional = model.context() > 0;
  return fmt::format(
      R"(
def {name}(self, x: Tensor{parameter}) -> Tensor:{checks}
    leading = {leading}
    rows = x.expand(leading + [{width}]).reshape([-1, {width}]).split({chunk}){given}
    parts: List[Tensor] = []
    for i in range(len(rows)):
        parts.append(self._{name}(rows[i]{argument}))
    result = torch.cat(parts)
    return result.reshape(leading + result.size()[1:])
)",
      fmt::arg("name", method.name), fmt::arg("width", method.width), fmt::arg("chunk", chunk_rows),
      fmt::arg("parameter", is_conditional ? ", context: Tensor" : ""),
      fmt::arg("argument", is_conditional ? ", given[i]" : ""),
      fmt::arg("checks", generate_argument_check("x", method.width) +
                             (is_conditional ? generate_argument_check("context", model.context()) : "")),
      fmt::arg("leading", is_conditional
                              ? "torch.broadcast_tensors([x.select(-1, 0), context.select(-1, 0)])[0].size()"
                              : "x.size()[:-1]"),
      fmt::arg(
          "given",
          is_conditional
              ? fmt::format("\n    given = context.expand(leading + [{0}]).reshape([-1, {0}]).split({1})",
                            model.context(), chunk_rows)
              : ""));
}

}  // namespace

std::vector<Method> list_methods(const Model& model) {
  const auto select_rows = [](const Model& /*model*/, const Tensor& x, const Tensor& /*noise*/,
                              const Tensor& /*context*/) { return x; };
  const auto select_noise = [](const Model& /*model*/, const Tensor& /*x*/, const Tensor& noise,
                               const Tensor& /*context*/) { return noise; };
  const auto encode_rows = [](const Model& encoder, const Tensor& x, const Tensor& /*noise*/,
                              const Tensor& context) { return encoder.encode(x, context); };
  std::vector<Method> methods = {{"log_prob", model.features(), &Model::log_prob, select_rows},
                                 {"from_noise", model.noise_features(), &Model::from_noise, select_noise}};
  if (model.latent_features() > 0)
    methods.push_back({"encode", model.features(), &Model::encode, select_rows});
  if (model.supports_decode())
    methods.push_back({"decode", model.latent_features(), &Model::decode, encode_rows});
  return methods;
}

Tensors make_example_inputs(const Model& model, const Method& method, int64_t row_count, double noise_scale,
                            const at::Generator& generator) {
  const Tensor context = sample_contexts(model, row_count, generator);
  const Tensor noise =
      noise_scale * sample_noise({row_count, model.noise_features()}, model.value_options(), generator);
  const Tensor input = method.make_input(model, model.from_noise(noise, context), noise, context);
  return context.defined() ? Tensors{input, context} : Tensors{input};
}

torch::jit::Module build_script_module(Model& model) {
  // The two batch sizes must also give each ensemble member two different row counts.
  const std::array<int64_t, 2> batch_sizes =
      model.is_exact() ? std::array<int64_t, 2>{211, 1009} : std::array<int64_t, 2>{61, 251};
  const torch::Dtype dtype = model.weight_dtype();
  const State weights = copy_state_dict(model);
  model.to(torch::kFloat);

  torch::jit::Module module("__torch__.dgm.Model");
  module.register_attribute("training", c10::BoolType::get(), false);
  module.register_buffer(kReferenceBuffer, torch::zeros({1}, torch::kFloat));
  std::map<std::string, std::string> names;  // maps model tensor names to module attribute names
  const auto parameters = model.named_parameters();
  for (const auto& item : get_state_dict(model)) {
    if (item->dtype() != torch::kFloat) continue;
    std::string& name = names[item.key()] = fmt::format("w{}_{}", names.size(), item.key());
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    module.register_parameter(name, item->requires_grad_(false),
                              /*is_buffer=*/!parameters.contains(item.key()));
  }
  add_attributes(module, model);

  const at::Generator generator = make_generator(0);
  for (const Method& method : list_methods(model)) {
    const auto call = [&](const Tensors& inputs) {
      return method.call(model, inputs[0], inputs.size() > 1 ? inputs[1] : Tensor());
    };
    add_traced_method(module, "_" + method.name, call,
                      {make_example_inputs(model, method, batch_sizes[0], 1, generator),
                       make_example_inputs(model, method, batch_sizes[1], 1, generator)});
    module.define(generate_wrapper_source(model, method,
                                          method.name != "log_prob" ? 8192
                                          : model.is_exact()        ? 1024
                                                                    : 32));
  }
  module.define(fmt::format(R"(
def forward(self, x: Tensor{0}) -> Tensor:
    return self.log_prob(x{1})

def sample(self, n: int{0}) -> Tensor:
    noise = torch.randn([n, self.noise_features], dtype=self.{2}.dtype, device=self.{2}.device)
    return self.from_noise(noise{1}).detach()
)",
                            model.context() > 0 ? ", context: Tensor" : "",
                            model.context() > 0 ? ", context" : "", kReferenceBuffer));

  for (const auto& [tensor_name, name] : names) module.setattr(name, weights[tensor_name]);
  module.setattr(kReferenceBuffer, torch::zeros({1}, dtype));
  return module;
}

}  // namespace dgm::torchscript
