#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/commands/mixture_summary.h"
#include "cli/messages.h"
#include "core/tensors.h"
#include "dgm/ensemble/ensemble.h"
#include "dgm/io/model_file.h"
#include "io/schema_json.h"

namespace dgm::cli {
namespace {

void print_columns(std::string_view heading, const std::vector<Column>& columns) {
  if (!columns.empty()) fmt::print("\n{}\n", heading);
  for (const Column& column : columns) fmt::print("  {:<24} {}\n", column.name, column.get_description());
}

/// Returns the name and weight of each member if `model` is an ensemble, and an empty list otherwise.
std::vector<std::pair<std::string, double>> get_ensemble_members(const Model& model) {
  const auto* ensemble = model.as<Ensemble>();
  if (ensemble == nullptr) return {};
  std::vector<std::pair<std::string, double>> members;
  for (const double weight : to_vector(ensemble->weights()))
    members.emplace_back(Ensemble::format_recipe(ensemble->members()[members.size()]->recipe().value()),
                         weight);
  return members;
}

void print_structure(const TableModel& model) {
  const std::vector<Column> columns = model.schema().columns();
  if (!model.schema().relations.empty()) fmt::print("\nrelations\n");
  for (const Relation& relation : model.schema().relations)
    fmt::print("  {}\n", relation.get_description(columns));

  std::map<int64_t, std::vector<std::string>> parents;
  for (const Edge& edge : model.schema().graph) parents[edge.child].push_back(columns[edge.parent].name);
  if (!parents.empty())
    fmt::print("\ngraph\n  # If dgm learned these edges, their directions need not be causal.\n");
  for (const auto& [child, names] : parents) {
    // A name with a comma cannot be part of a list.
    const bool has_comma =
        std::ranges::any_of(names, [](const std::string& name) { return name.contains(','); });
    for (const auto& group : names | std::views::chunk(has_comma ? 1 : std::ssize(names)))
      fmt::print("  {} -> {}\n", fmt::join(group, ", "), columns[child].name);
  }

  const std::vector<BayesNet::Equation> equations = model.get_equations();
  if (!equations.empty()) fmt::print("\nequations\n");
  for (const BayesNet::Equation& equation : equations) {
    const Column& node = columns[equation.node];
    const std::string left_side =
        equation.category == 0
            ? format_node_name(node, 0)
            : fmt::format("log-odds of {} against {}", format_node_name(node, equation.category),
                          node.format_category(0));
    fmt::print("  {} = {:.7g}", left_side, equation.intercept);
    for (const auto& term : equation.terms)
      fmt::print(" {} {:.7g} {}", term.coefficient < 0 ? '-' : '+', std::abs(term.coefficient),
                 format_node_name(columns[term.parent], term.category));
    if (equation.category == 0) fmt::print(" + noise of standard deviation {:.6g}", equation.stddev);
    fmt::print("\n");
  }
}

nlohmann::ordered_json graph_to_json(const Schema& schema) {
  const std::vector<std::string> names = get_column_names(schema.columns());
  nlohmann::ordered_json edges = nlohmann::json::array();
  for (const Edge& edge : schema.graph)
    edges.push_back(nlohmann::ordered_json::array({names[edge.parent], names[edge.child]}));
  return edges;
}

void add_equations(const TableModel& model, nlohmann::ordered_json& info) {
  const std::vector<Column> columns = model.schema().columns();
  for (const BayesNet::Equation& equation : model.get_equations()) {
    nlohmann::ordered_json coefficients = nlohmann::json::object();
    for (const auto& term : equation.terms)
      coefficients[format_node_name(columns[term.parent], term.category)] = term.coefficient;
    auto& entry = info["equations"][format_node_name(columns[equation.node], equation.category)];
    entry = {{"intercept", equation.intercept}, {"coefficients", coefficients}};
    if (equation.category == 0) entry["deviation"] = equation.stddev;
  }
}

void run_info(const Arguments& arguments) {
  const std::shared_ptr<Model> model = load(arguments.operands().front());
  const auto* table_model = model->as<TableModel>();
  const Model& inner = get_inner_model(*model);
  const Recipe& recipe = inner.recipe().value();
  int64_t parameter_count = 0;
  for (const torch::Tensor& parameter : model->parameters()) parameter_count += parameter.numel();
  const char* dtype = get_dtype_name(model->weight_dtype());

  if (arguments.has("json")) {
    nlohmann::ordered_json info = {{"model", recipe.model},         {"options", nlohmann::json::object()},
                                   {"features", model->features()}, {"context", model->context()},
                                   {"parameters", parameter_count}, {"dtype", dtype}};
    for (const Option& option : recipe.options.all()) info["options"][option.name] = option_to_json(option);
    for (const auto& [member, weight] : get_ensemble_members(inner))
      info["members"].push_back({{"model", member}, {"weight", weight}});
    if (table_model != nullptr) {
      info["columns"] = schema_to_json(table_model->schema());
      if (recipe.abilities.graph) info["graph"] = graph_to_json(table_model->schema());
      add_equations(*table_model, info);
      if (const auto mixture = MixtureSummary::from_model(*table_model)) mixture->add_to_json(info);
    }
    fmt::print("{}\n", info.dump());
    return;
  }
  fmt::print("{}: {} parameters in {}\n", recipe.model, parameter_count, dtype);
  for (const auto& [member, weight] : get_ensemble_members(inner))
    fmt::print("  {:.3f} × {}\n", weight, member);
  for (const Option& option : recipe.options.all()) {
    if (option.name != "members") fmt::print("  {:<24} {}\n", option.name, option.format_value());
  }
  if (table_model == nullptr) return;
  if (const auto& image = table_model->schema().image) {
    fmt::print("\nimages of {} by {} pixels in {}, as {} columns; white is {}\n", image->height, image->width,
               format_count(image->channels, "channel"),
               get_type_name(table_model->schema().features.front().type), image->white_level);
  } else {
    print_columns("columns", table_model->schema().features);
  }
  print_columns("given", table_model->schema().context);
  if (!table_model->schema().weight.empty()) fmt::print("\nrow weights: {}\n", table_model->schema().weight);
  if (!table_model->schema().missing_values.empty())
    fmt::print("\nadditional missing values: {}\n", fmt::join(table_model->schema().missing_values, ", "));
  print_structure(*table_model);
  if (const auto mixture = MixtureSummary::from_model(*table_model)) mixture->print();
}

}  // namespace

Command make_info_command() {
  return {"info",
          {"MODEL"},
          "a model's options and columns, and its graph or components",
          {make_json_flag()},
          run_info};
}

}  // namespace dgm::cli
