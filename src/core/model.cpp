#include "dgm/core/model.h"

#include <torch/utils.h>

#include <algorithm>
#include <cmath>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensor_kernel.h"
#include "core/tensors.h"
#include "dgm/core/model_interfaces.h"

namespace dgm {
namespace {

/// Returns `model` as an `Interface`. Throws UsageError with its name and `reason` otherwise.
template <class Interface>
const Interface& require_interface(const Model& model, std::string_view reason) {
  const auto* implementation = model.get_interface<Interface>();
  if (implementation == nullptr) fail<UsageError>("{} {}", model.name(), reason);
  return *implementation;
}

const Conditionable& require_conditionable(const Model& model) {
  return require_interface<Conditionable>(
      model, "does not support conditioning; use dgm::Reweighted or TableModel::conditionable");
}

}  // namespace

std::shared_ptr<Model> Recipe::build(const Variables& variables) const {
  variables.check();
  if (!abilities.categories && variables.has_categories())
    fail<UsageError>("{} does not support categorical features", model);
  if (!abilities.graph && !variables.graph.empty())
    fail<UsageError>("{} does not support a graph; use bayes-net", model);
  std::shared_ptr<Model> instance = builder(variables, options);
  instance->recipe_ = *this;
  return instance;
}

torch::Tensor Query::make_given_row(int64_t features) const {
  std::vector<double> row(features, std::nan(""));
  for (const auto& [feature, value] : given) row[feature] = value;
  return torch::tensor(row, torch::kDouble).unsqueeze(0);
}

Model::Model(Variables variables) : variables_(std::move(variables)) {
  variables_.check();
  if (variables_.gated.empty()) return;
  gated_ = register_derived(
      "gated", torch::zeros({features()}, torch::kBool).index_fill(0, torch::tensor(variables_.gated), true));
}

int64_t Model::latent_features() const {
  const auto* encodable = get_interface<Encodable>();
  return encodable != nullptr ? encodable->get_latent_width() : 0;
}

bool Model::supports_decode() const {
  return latent_features() > 0 && get_interface<Encodable>()->can_decode();
}

torch::Tensor Model::log_prob(const torch::Tensor& x, const torch::Tensor& context) const {
  const Rows rows("x", x, features(), context, variables_.context, value_options());
  return rows.unflatten(do_log_prob(rows.x, rows.context));
}

torch::Tensor Model::log_prob_by_feature(const torch::Tensor& x, const torch::Tensor& context) const {
  const Rows rows("x", x, features(), context, variables_.context, value_options());
  const auto& model = require_interface<Factorizable>(
      *this, "does not support log_prob_by_feature; use embedded-made, any-order, made or bayes-net");
  return rows.unflatten(model.do_log_prob_by_feature(rows.x, rows.context));
}

torch::Tensor Model::sample(int64_t n, const torch::Tensor& context, const Generator& generator) const {
  check_at_least("sample count", n, 0);
  if (context.defined() && variables_.context > 0 && context.dim() > 1 &&
      (context.dim() > 2 || (context.size(0) != 1 && context.size(0) != n))) {
    fail<UsageError>("context must have shape [{0}] or [{1}, {0}], but has shape {2}", variables_.context, n,
                     context.sizes());
  }
  const torch::NoGradGuard no_grad;
  return from_noise(sample_noise({n, noise_features()}, tensor_options(), generator), context);
}

torch::Tensor Model::from_noise(const torch::Tensor& noise, const torch::Tensor& context) const {
  const Rows rows("noise", noise, noise_features(), context, variables_.context, value_options());
  return rows.unflatten(do_from_noise(rows.x, rows.context));
}

WeightedDraws Model::weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                         const torch::Tensor& context) const {
  for (const auto* values : {&query.given, &query.intervened}) {
    for (const auto& [feature, value] : *values) {
      check_between("query feature index", feature, 0, features() - 1);
      if (!std::isfinite(value))
        fail<UsageError>("query value for feature {} must be finite, but is {}", feature, value);
      if (values == &query.given && query.intervened.contains(feature))
        fail<UsageError>("feature {} is both given and intervened on", feature);
    }
  }
  const Rows rows("noise", noise, noise_features(), context, variables_.context, value_options());
  const auto* model = get_interface<Conditionable>();
  WeightedDraws draws = model != nullptr ? model->do_weighted_from_noise(query, rows.x, rows.context)
                                         : complete_query(query, rows.x, rows.context);
  for (const auto& [feature, range] : query.ranges) {
    check_between("query feature index", feature, 0, features() - 1);
    const torch::Tensor values = draws.x.select(1, feature).to(torch::kDouble);
    draws.log_weight = at::where((values >= range.low) & (values <= range.high), draws.log_weight, -HUGE_VAL);
  }
  return {rows.unflatten(draws.x), rows.unflatten(draws.log_weight)};
}

WeightedDraws Model::complete(const torch::Tensor& x, const torch::Tensor& noise,
                              const torch::Tensor& context) const {
  const Rows rows("x", x, features(), context, variables_.context, value_options());
  check_shape("noise", noise, {rows.x.size(0), noise.dim() == 3 ? noise.size(1) : 1, noise_features()});
  const torch::NoGradGuard no_grad;
  return require_conditionable(*this).do_complete(rows.x, noise.to(value_options()), rows.context);
}

torch::Tensor Model::encode(const torch::Tensor& x, const torch::Tensor& context) const {
  const Rows rows("x", x, features(), context, variables_.context, value_options());
  const auto& model =
      require_interface<Encodable>(*this, "has no latent coordinates to encode to; use a flow, dlgm or gmm");
  return rows.unflatten(model.do_encode(rows.x, rows.context));
}

torch::Tensor Model::decode(const torch::Tensor& z, const torch::Tensor& context) const {
  const Rows rows("z", z, latent_features(), context, variables_.context, value_options());
  const auto& model =
      require_interface<Encodable>(*this, "has no latent coordinates to decode from; use a flow or dlgm");
  return rows.unflatten(model.do_decode(rows.x, rows.context));
}

torch::Tensor Model::impute(const torch::Tensor& x, const torch::Tensor& context,
                            const torch::Tensor& noise) const {
  const Rows rows("x", x, features(), context, variables_.context, value_options());
  torch::Tensor draws;
  if (noise.defined()) {
    draws = Rows("noise", noise, noise_features(), {}, 0, value_options()).x;
    check_shape("noise", draws, {rows.x.size(0), noise_features()});
  }
  const auto& model =
      require_interface<Imputable>(*this, "does not support imputation; use gmm, any-order or a TableModel");
  return rows.unflatten(model.do_impute(rows.x, rows.context, draws));
}

void Model::set_recipe_option(std::string_view name, std::string_view value) {
  if (recipe_ && recipe_->options.has(name)) recipe_->options.set(name, value);
}

void Model::check_query_values(const Query& query) const {
  for (const auto* values : {&query.given, &query.intervened}) {
    for (const auto& [feature, value] : *values) {
      const auto categories = static_cast<double>(variables().get_category_count(feature));
      if (categories > 0 && value != std::clamp(std::round(value), 0.0, categories - 1))
        fail<UsageError>("feature {} must be an integer between 0 and {}, but is {}", feature, categories - 1,
                         value);
      if (weight_dtype() == torch::kFloat && std::abs(value) > std::numeric_limits<float>::max())
        fail<UsageError>("query value of feature {} is too far from the training data for float32", feature);
    }
  }
}

WeightedDraws Model::complete_query(const Query& query, const torch::Tensor& noise,
                                    const torch::Tensor& context) const {
  if (!query.intervened.empty()) fail<UsageError>("{} does not support interventions; use bayes-net", name());
  if (query.given.empty()) return {do_from_noise(noise, context), noise.new_zeros({noise.size(0)})};
  const torch::Tensor x = query.make_given_row(features()).to(noise.options()).expand({noise.size(0), -1});
  const WeightedDraws draws = require_conditionable(*this).do_complete(x, noise.unsqueeze(1), context);
  return {draws.x.squeeze(1), draws.log_weight.squeeze(1)};
}

WeightedDraws Model::complete_by_rows(
    const torch::Tensor& x, const torch::Tensor& noise, const torch::Tensor& context,
    const std::function<WeightedDraws(const torch::Tensor&, const torch::Tensor&, const torch::Tensor&)>&
        draw) {
  const int64_t count = noise.size(1);
  const WeightedDraws draws = draw(repeat_rows(x, count), noise.flatten(0, 1), repeat_rows(context, count));
  return {draws.x.unflatten(0, {x.size(0), count}), draws.log_weight.view({x.size(0), count})};
}

std::unique_ptr<RowKernel> Model::row_kernel() const { return std::make_unique<TensorKernel>(*this); }

std::shared_ptr<Module> Model::rebuild() const { return recipe_ ? recipe_->build(variables_) : do_rebuild(); }

}  // namespace dgm
