#include "queries/cell_density.h"

#include "columns/relation_map.h"
#include "core/tensors.h"

namespace dgm::queries {

using torch::Tensor;

std::pair<int64_t, int64_t> find_column_features(const TableModel& model, int64_t column) {
  const std::vector<int64_t> columns = to_indices(model.columns().feature_columns());
  const auto features = std::ranges::equal_range(columns, column);
  return {features.begin() - columns.begin(), features.end() - columns.begin()};
}

CellDensity::CellDensity(const TableModel* joint, const TableModel* direct, int64_t column, const Tensor& x,
                         const Tensor& context)
    : joint_(joint),
      model_(joint != nullptr ? joint : direct),
      column_(column),
      is_in_relation_(std::ranges::any_of(model_->schema().relations,
                                          [&](const Relation& relation) {
                                            return relation.target == column ||
                                                   std::ranges::contains(relation.sources, column);
                                          })),
      x_(x),
      context_(context) {
  std::tie(first_feature_, end_feature_) = find_column_features(*model_, column);
  const TableModel::InnerRows inner = model_->encode_inner_rows(x, context);
  const torch::TensorOptions options = model_->inner().value_options();
  inner_x_ = inner.x.to(options, false, /*copy=*/true);
  inner_x_.slice(1, first_feature_, end_feature_).fill_(std::nan(""));
  if (inner.context.defined()) inner_context_ = inner.context.to(options);
  if (direct != nullptr)
    score_directly_ = direct->inner().get_interface<Predictable>()->make_cell_scorer(inner_x_, inner_context_,
                                                                                     first_feature_);
}

Tensor CellDensity::make_rows(const Tensor& rows, const Tensor& values) const {
  Tensor cells = x_.index_select(0, rows);
  cells.select(1, column_).copy_(values);
  return cells;
}

Tensor CellDensity::score_values(const Tensor& rows, const Tensor& values) const {
  const Schema& schema = model_->schema();
  // Rows share most of their candidates, so each is encoded once.
  const auto [distinct, indices] = at::_unique(values, /*sorted=*/false, /*return_inverse=*/true);
  const Tensor cells = distinct.new_full({distinct.size(0), model_->features()}, std::nan(""));
  cells.select(1, column_).copy_(distinct);
  const Mapped encoded = model_->columns().encode(cells);
  const Tensor features =
      encoded.value.slice(1, first_feature_, end_feature_).to(inner_x_.dtype()).index_select(0, indices);
  Tensor terms = encoded.log_det.select(1, column_).take(indices);
  if (is_in_relation_)
    terms += model_->columns().relations()->remove_derived(make_rows(rows, values)).log_det.sum(1);

  std::vector<Tensor> scores;
  if (score_directly_) scores.push_back(terms + score_directly_(rows, features));
  if (joint_ != nullptr && schema.features[column_].range.periodic) {
    scores.push_back(
        joint_->log_prob(make_rows(rows, values), gather_rows(context_, rows)));  // sums the images
  } else if (joint_ != nullptr) {
    const Tensor inner_x = inner_x_.index_select(0, rows);
    inner_x.slice(1, first_feature_, end_feature_).copy_(features);
    scores.push_back(terms + joint_->inner().log_prob(inner_x, gather_rows(inner_context_, rows)));
  }
  return at::stack(scores).mean(0);
}

}  // namespace dgm::queries
