#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/messages.h"
#include "dgm/models/builtins.h"

namespace dgm::cli {
namespace {

nlohmann::ordered_json describe_capabilities(const ModelSpec& spec) {
  const std::shared_ptr<Model> model = make_model(spec.name, 2);
  return {{"exact_density", model->is_exact()},     {"encode", model->latent_features() > 0},
          {"decode", model->supports_decode()},     {"by_column", spec.abilities.terms},
          {"marginalizes", spec.abilities.missing}, {"interventions", spec.abilities.graph}};
}

nlohmann::ordered_json spec_to_json(const ModelSpec& spec) {
  nlohmann::ordered_json options = nlohmann::json::array();
  for (const Option& option : spec.options) {
    options.push_back({{"name", option.name},
                       {"type", option.describe_type()},
                       {"help", option.help},
                       {"default", option_to_json(option)}});
  }
  return {{"name", spec.name},
          {"summary", spec.summary},
          {"options", options},
          {"capabilities", describe_capabilities(spec)}};
}

void run_models(const Arguments& arguments) {
  std::deque<ModelSpec> specs = registry().models();
  if (!arguments.operands().empty()) specs = {registry().find(arguments.operands().front())};
  if (arguments.has("json")) {
    nlohmann::ordered_json list = nlohmann::json::array();
    std::ranges::transform(specs, std::back_inserter(list), spec_to_json);
    fmt::print("{}\n", list.dump());
    return;
  }
  for (const ModelSpec& spec : specs) {
    fmt::print("{}{}: {}\n", &spec == &specs.front() ? "" : "\n", spec.name, spec.summary);
    for (const Option& option : spec.options) {
      fmt::print("  {:<24} {} ({})\n", option.name + "=" + option.format_value(), option.help,
                 option.describe_type());
    }
  }
}

}  // namespace

Command make_models_command() {
  return {
      "models", {"[NAME]"}, "the models, with their options and defaults", {make_json_flag()}, run_models};
}

}  // namespace dgm::cli
