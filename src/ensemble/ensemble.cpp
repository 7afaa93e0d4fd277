#include "dgm/ensemble/ensemble.h"

#include "core/checks.h"
#include "core/tensors.h"
#include "dgm/bijections/inverted.h"
#include "dgm/flows/flow.h"
#include "ensemble/linearized_imputer.h"
#include "ensemble/member_names.h"
#include "ensemble/posterior.h"
#include "ir/lowering.h"

namespace dgm {
namespace {

std::string format_recipes(const std::vector<std::shared_ptr<Model>>& models) {
  const auto format_model = [](const auto& model) {
    return Ensemble::format_recipe(model->recipe().value());
  };
  return fmt::to_string(fmt::join(std::views::transform(models, format_model), "; "));
}

}  // namespace

Ensemble::Ensemble(Variables variables, const std::vector<Recipe>& members, CandidateFactory candidates,
                   const ImputerChoice& imputer)
    : ModelWrapper(std::move(variables)), candidate_factory_(std::move(candidates)) {
  std::vector<std::shared_ptr<Model>> models;
  models.reserve(members.size());
  for (const Recipe& recipe : members) models.push_back(recipe.build(this->variables()));
  std::shared_ptr<Model> imputer_model;
  if (const auto* recipe = std::get_if<Recipe>(&imputer)) {
    imputer_model = recipe->build(this->variables());
    if (imputer_model->get_traits().needs_affine_columns)
      fail<UsageError>("imputer: {} must be one of the members, given by its index", recipe->model);
  } else if (const auto* index = std::get_if<int64_t>(&imputer)) {
    check_between("imputer", *index, 0, std::ssize(models) - 1);
    imputer_model = models[*index];
  }
  if (imputer_model && !imputer_model->abilities().missing)
    fail<UsageError>("imputer: {} does not support missing values; use any-order or gmm",
                     imputer_model->recipe().value().model);
  set_members(std::move(models), torch::ones({std::ssize(members)}), *make_identity_map(), imputer_model);
}

std::shared_ptr<Model> Ensemble::get_imputer() const {
  return imputer_linearizer_ ? std::make_shared<LinearizedImputer>(imputer_, imputer_linearizer_) : imputer_;
}

std::shared_ptr<Model> Ensemble::get_complement() const {
  std::vector<std::shared_ptr<Model>> components;
  std::vector<double> log_weights;
  for (const auto& [member, component, weight] :
       std::views::zip(members_, mixture_->components(), to_vector(weights()))) {
    if (member == imputer_) continue;
    components.push_back(component);
    log_weights.push_back(std::log(weight));
  }
  if (components.size() <= 1) return components.empty() ? nullptr : components.front();
  return std::make_shared<Mixture>(std::move(components), to_tensor(log_weights));
}

torch::Tensor Ensemble::estimate_log_prob(const torch::Tensor& x, const torch::Tensor& context) const {
  constexpr double kMinShare = 0.005;
  const int64_t pilot_count = std::max<int64_t>(8, x.size(1) / 8);
  const torch::Tensor log_weights = weights().log().to(torch::kDouble);
  const torch::Tensor terms = log_weights.new_full({log_weights.size(0), x.size(0), x.size(1)}, -HUGE_VAL);
  const auto add_terms = [&](int64_t member, const torch::Tensor& rows, int64_t first_draw,
                             int64_t end_draw) {
    const auto select_draws = [&](const torch::Tensor& draws) {
      return draws.defined() ? draws.slice(1, first_draw, end_draw).index_select(0, rows) : draws;
    };
    terms[member]
        .slice(1, first_draw, end_draw)
        .index_copy_(0, rows,
                     mixture_->components()[member]
                             ->log_prob(select_draws(x), select_draws(context))
                             .to(torch::kDouble) +
                         log_weights[member]);
  };
  for (int64_t member = 0; member < terms.size(0); ++member)
    add_terms(member, torch::arange(x.size(0), x.options().dtype(torch::kLong)), 0, pilot_count);
  const torch::Tensor is_negligible = (terms.slice(2, 0, pilot_count).softmax(0) < kMinShare).all(2);
  for (int64_t member = 0; member < terms.size(0) && pilot_count < x.size(1); ++member)
    add_terms(member, (~is_negligible[member]).nonzero().squeeze(1), pilot_count, x.size(1));
  return terms.logsumexp(0).to(value_options());
}

void Ensemble::add_factors(const FactorRecipes& recipes) {
  if (context() == 0 || variables().has_categories())
    fail<UsageError>(
        "likelihood: the model must have a context, and only real features without point masses");
  std::vector<std::shared_ptr<Model>> likelihoods;
  for (const Recipe& recipe : recipes.likelihoods)
    likelihoods.push_back(recipe.build(BayesFactors::make_likelihood_variables(variables())));
  set_factors(std::make_shared<BayesFactors>(
      recipes.prior.build(BayesFactors::make_prior_variables(variables())), std::move(likelihoods)));
}

void Ensemble::set_factors(std::shared_ptr<BayesFactors> factors) {
  if (factors_) unregister_module("factors");
  factors_ = std::move(factors);
  set_recipe_option("likelihood", factors_ ? format_recipes(factors_->likelihoods()) : "none");
  if (!factors_) return;
  factors_->to(tensor_options().device(), weight_dtype());
  register_module("factors", factors_)->train(is_training());
  set_recipe_option("prior", format_recipe(factors_->prior()->recipe().value()));
}

std::shared_ptr<Model> Ensemble::get_posterior() const {
  return factors_ ? std::make_shared<Posterior>(mixture_, factors_) : nullptr;
}

std::string Ensemble::format_recipe(const Recipe& recipe) {
  std::string text = recipe.model;
  for (const Option& option : recipe.options.all())
    text += fmt::format(" {}={}", option.name, option.format_value());
  return text;
}

std::string Ensemble::get_summary() const {
  const std::vector<std::string> names = make_member_names(members_, /*list_all_options=*/false);
  std::vector<std::string> terms;
  for (const double weight : to_vector(weights()))
    terms.push_back(fmt::format("{:.2f} {}", weight, names[terms.size()]));
  return fmt::format("{}{}{}", fmt::join(terms, " + "), factors_ ? ", with a prior and a likelihood" : "",
                     imputer_ ? ", and " + imputer_->recipe().value().model + " to impute" : "");
}

ir::Value Ensemble::lower_log_prob(const ir::Value& x, const ir::Value& context) const {
  return ir::lower_log_prob(*mixture_, x, context);
}

ir::Value Ensemble::lower_from_noise(const ir::Value& noise, const ir::Value& context) const {
  return ir::lower_from_noise(*mixture_, noise, context);
}

void Ensemble::initialize(const torch::Tensor& x, const torch::Tensor& context) {
  for (const auto& component : mixture_->components()) component->initialize(x, context);
}

std::shared_ptr<Standardize> Ensemble::make_identity_map() const {
  auto map = std::make_shared<Standardize>(features(), Standardize::kNoKnee);
  map->to(tensor_options().device(), weight_dtype());
  map->set_shape(map->knee(), map->skew());
  return map;
}

void Ensemble::set_members(std::vector<std::shared_ptr<Model>> members, const torch::Tensor& weights,
                           const Standardize& linearizer, std::shared_ptr<Model> imputer) {
  members_ = std::move(members);
  imputer_ = std::move(imputer);
  imputer_linearizer_ = nullptr;
  std::vector<std::shared_ptr<Model>> components = members_;
  for (std::shared_ptr<Model>& member : components) {
    if (!member->get_traits().needs_affine_columns) continue;
    const std::shared_ptr<Standardize> map = clone_module(linearizer);
    if (member == imputer_) imputer_linearizer_ = map;
    member = std::make_shared<Flow>(inverted(map), member);
  }
  auto mixture = std::make_shared<Mixture>(std::move(components), weights.log());
  mixture->train(is_training());
  mixture_ = mixture_ ? replace_module("mixture", mixture) : register_module("mixture", mixture);

  set_recipe_option("members", format_recipes(members_));

  if (named_children().contains("imputer")) unregister_module("imputer");
  const int64_t index = std::ranges::find(members_, imputer_) - members_.begin();
  const bool is_member = index < std::ssize(members_);
  if (imputer_ && !is_member) register_module("imputer", imputer_)->train(is_training());
  set_recipe_option("imputer", !imputer_   ? "none"
                               : is_member ? std::to_string(index)
                                           : format_recipe(imputer_->recipe().value()));
}

}  // namespace dgm
