// Translates queries on a table's columns to queries on its inner model.

#include <cmath>

#include "columns/relation_map.h"
#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "dgm/columns/table_model.h"
#include "dgm/latent/reweighted.h"

namespace dgm {

using torch::Tensor;

TableModel::TableModel(const TableModel& other, const std::shared_ptr<Model>& inner)
    : ModelWrapper(other.variables()),
      schema_(other.schema_),
      context_categories_(other.context_categories_),
      inner_(add_child("model", inner)),
      columns_(register_module("columns", other.columns_)) {
  if (context() > 0) context_columns_ = register_module("context_columns", other.context_columns_);
}

std::shared_ptr<TableModel> TableModel::make_view(const std::shared_ptr<Model>& inner) const {
  return inner ? std::shared_ptr<TableModel>(new TableModel(*this, inner)) : nullptr;
}

std::shared_ptr<TableModel> TableModel::conditionable(const Tensor& contexts) const {
  const NoAutocastGuard no_autocast;
  const bool supports_evidence = inner_->abilities().evidence;
  const Tensor inner_contexts =
      supports_evidence || context() == 0
          ? Tensor()
          : encode_context(Rows("context", contexts, context(), {}, 0, value_options()).x).inner;
  return make_view(supports_evidence ? inner_ : std::make_shared<Reweighted>(inner_, inner_contexts));
}

std::shared_ptr<TableModel> TableModel::make_posterior_view() const {
  const auto* provider = inner_->get_interface<PosteriorProvider>();
  return provider != nullptr ? make_view(provider->get_posterior()) : nullptr;
}

std::map<int64_t, double> TableModel::encode_values(const std::map<int64_t, double>& values,
                                                    const Tensor& shift) const {
  if (values.empty()) return {};
  const Mapped encoded =
      columns_->encode(Query{values}.make_given_row(features()).to(value_options()), shift);
  for (const auto& [feature, value] : values) {
    if (encoded.log_det[0][feature].isneginf().item<bool>())
      fail<UsageError>("value {} is outside the support of column '{}'", value,
                       schema_.features[feature].name);
  }
  std::map<int64_t, double> inner;
  for (int64_t i = 0; const double value : to_vector(encoded.value)) {
    if (!std::isnan(value)) inner[i] = value;
    ++i;
  }
  return inner;
}

// Evidence near a wrap-around point has several images. Draws are assigned to them round-robin, and weighted
// by each image's likelihood.
WeightedDraws TableModel::sample_inner(const Query& query, const Tensor& noise, const Tensor& context) const {
  const Tensor evidence = query.make_given_row(features()).to(value_options());
  const Tensor shifts = columns_->enumerate_images(evidence).second;
  const int64_t image_count = shifts.defined() ? shifts.size(0) : 1;
  if (image_count == 1)
    return inner_->weighted_from_noise({encode_values(query.given), encode_values(query.intervened)}, noise,
                                       context);

  WeightedDraws result{noise.new_empty({noise.size(0), inner_->features()}),
                       noise.new_empty({noise.size(0)})};
  for (int64_t image = 0; image < std::min(image_count, noise.size(0)); ++image) {
    const auto select_rows = [&](const Tensor& rows) {
      return rows.defined() ? rows.slice(0, image, std::nullopt, image_count) : rows;
    };
    const Tensor shift = shifts.narrow(0, image, 1);
    const WeightedDraws draws =
        inner_->weighted_from_noise({encode_values(query.given, shift), encode_values(query.intervened)},
                                    select_rows(noise), select_rows(context));
    const Mapped encoded = columns_->encode(evidence, shift);
    select_rows(result.x).copy_(draws.x);
    select_rows(result.log_weight).copy_(draws.log_weight + encoded.log_det.nansum());
    // The weights of exact conditional draws omit the likelihood of the evidence.
    if (inner_->abilities().missing)
      select_rows(result.log_weight).add_(inner_->log_prob(encoded.value, select_rows(context)).detach());
  }
  return result;
}

WeightedDraws TableModel::do_weighted_from_noise(const Query& query, const Tensor& noise,
                                                 const Tensor& context) const {
  const Context encoded = encode_context(context);
  WeightedDraws draws = sample_inner(query, noise, encoded.inner);
  // Decoding would round the query's values to the model's dtype, and move them into their columns' supports.
  const auto copy_query_values = [&](const Tensor& cells) {
    for (const auto* values : {&query.given, &query.intervened}) {
      for (const auto& [feature, value] : *values) cells.select(1, feature).fill_(value);
    }
    return cells;
  };
  const RelationMap* relations = columns_->relations();
  Tensor x = columns_->decode_base(draws.x.to(torch::kDouble));
  if (relations != nullptr) x = relations->enforce(copy_query_values(x));
  if (relations != nullptr && !query.given.empty()) {
    const WeightedDraws conditioned =
        relations->condition(query.make_given_row(features()).to(x.options()).expand_as(x), x);
    x = conditioned.x;
    draws.log_weight = draws.log_weight + conditioned.log_weight;
  }
  return {encoded.mask_rows(copy_query_values(x), std::nan("")), draws.log_weight.to(torch::kDouble)};
}

}  // namespace dgm
