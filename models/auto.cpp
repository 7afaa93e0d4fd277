#include <algorithm>

#include "auto_candidates.h"
#include "core/checks.h"
#include "core/text.h"
#include "dgm/factorized/graph_search.h"
#include "dgm/models/builtins.h"
#include "dgm/train/trainer.h"

namespace dgm::models {
namespace {

constexpr std::string_view kLearnedEdges = "auto";

/// Returns `variables` with the graph of the setting `edges`, and an edge from each gate.
Variables add_edges(Variables variables, const std::string& edges) {
  for (const std::string& edge : edges == kLearnedEdges ? std::vector<std::string>() : split_list(edges)) {
    const std::vector<std::string> nodes = split_list(edge, '>');
    if (nodes.size() != 2) fail<UsageError>("edges: '{}' is not of the form PARENT>CHILD", edge);
    variables.graph.push_back({parse_integer("edges", nodes[0]), parse_integer("edges", nodes[1])});
  }
  for (const int64_t feature : variables.gated) variables.graph.push_back({feature - 1, feature});
  return variables;
}

/// Returns the recipe of a member with a graph, which has the further option `edges`.
Recipe make_graph_recipe(const ModelSpec& spec, const Settings& settings) {
  std::vector<Option> options = spec.options;
  options.push_back(Option::string("edges", std::string(kLearnedEdges), "pairs of feature indices"));
  const auto build = [builder = spec.builder](const Variables& variables, const Options& member_options) {
    return builder(add_edges(variables, member_options.choice("edges")), member_options);
  };
  return {spec.name, Options(std::move(options), settings), build, spec.abilities};
}

/// Parses `text`, which is "MODEL KEY=VALUE ...".
Recipe parse_recipe(const std::string& text) {
  const std::vector<std::string> tokens = split_list(text, ' ');
  Settings settings;
  for (const std::string& token : tokens | std::views::drop(1)) {
    const size_t separator = token.find('=');
    if (separator == std::string::npos && !token.empty())
      fail<UsageError>("members: '{}' is not of the form KEY=VALUE", token);
    if (!token.empty()) settings[token.substr(0, separator)] = token.substr(separator + 1);
  }
  const ModelSpec& spec = registry().find(tokens.empty() ? "" : tokens.front());
  Recipe recipe =
      spec.abilities.graph ? make_graph_recipe(spec, settings) : registry().recipe(spec.name, settings);
  if (recipe.options.has("members"))
    fail<UsageError>("members: {} cannot be part of an ensemble", recipe.model);
  return recipe;
}

std::vector<Recipe> parse_recipes(std::vector<std::string> members) {
  constexpr size_t kMaxMembers = 64;
  std::erase(members, "");
  check_between("the number of members", members.size(), 1, kMaxMembers);
  return {std::from_range, std::views::transform(members, parse_recipe)};
}

Ensemble::ImputerChoice parse_imputer(const std::string& text) {
  if (text == "auto" || text == "none") return {};
  if (!text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0)
    return parse_integer("imputer", text);
  return parse_recipe(text);
}

bool needs_graph(const Recipe& recipe) {
  return recipe.options.has("edges") && recipe.options.choice("edges") == kLearnedEdges;
}

std::shared_ptr<Model> build_ensemble(const Variables& variables, const Options& options) {
  const bool has_default_members = options.choice("members") == "auto";
  const std::vector<Recipe> members = parse_recipes(
      split_list(has_default_members ? "gmm covariance=diagonal" : options.choice("members"), ';'));
  const auto make_candidates = [=](const Ensemble::TrainingSample& sample) {
    std::vector<Recipe> candidates =
        has_default_members ? parse_recipes(select_candidates(variables, sample)) : members;
    for (Recipe& recipe : candidates) {
      if (needs_graph(recipe))
        recipe.options.set("edges",
                           format_edges(learn_graph(variables, sample.x, sample.context, sample.weight)));
    }
    return candidates;
  };
  const bool needs_sample = has_default_members || std::ranges::any_of(members, needs_graph);
  auto ensemble = std::make_shared<Ensemble>(
      variables, members, needs_sample ? Ensemble::CandidateFactory(make_candidates) : nullptr,
      parse_imputer(options.choice("imputer")));
  const auto parse_factors = [prior = options.choice("prior")](const std::vector<std::string>& likelihoods) {
    return Ensemble::FactorRecipes{parse_recipe(prior), parse_recipes(likelihoods)};
  };
  if (const std::string& likelihood = options.choice("likelihood");
      likelihood != "auto" && likelihood != "none") {
    ensemble->add_factors(parse_factors(split_list(likelihood, ';')));
  } else if (likelihood == "auto" && has_default_members) {
    ensemble->set_factor_factory([=](const Ensemble::TrainingSample& sample) {
      const std::vector<std::string> likelihoods = select_likelihoods(variables, sample);
      return likelihoods.empty() ? std::nullopt : std::optional(parse_factors(likelihoods));
    });
  }
  return ensemble;
}

}  // namespace

ModelSpec make_auto_spec() {
  return {"auto",
          "ensemble of the other models, sized to the data and selected by validation",
          {Option::string("members", "auto", "the candidate models, such as 'nsf bins=16; gmm components=8'"),
           Option::string("imputer", "auto",
                          "the model that imputes: auto, none, or a candidate such as 'any-order'"),
           Option::string(
               "likelihood", "auto",
               "with a context, the models of it given the columns: auto, none, or a list as for members"),
           Option::string("prior", "embedded-made hidden=32,32 components=3",
                          "the model of the columns alone, which goes with the likelihood")},
          build_ensemble,
          {.categories = true},
          &get_ensemble_trainer()};
}

}  // namespace dgm::models
