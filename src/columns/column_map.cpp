#include "dgm/columns/column_map.h"

#include <algorithm>

#include "columns/real_codec.h"
#include "columns/relation_map.h"
#include "core/checks.h"

namespace dgm {

using torch::Tensor;

std::vector<int64_t> ColumnMap::compute_feature_columns(const std::vector<Column>& columns) {
  std::vector<int64_t> indices;
  for (const auto& [index, column] : std::views::enumerate(columns))
    indices.insert(indices.end(), get_kind(column).get_categories(column).size(), index);
  return indices;
}

Variables ColumnMap::make_variables(const std::vector<Column>& columns) {
  Variables variables;
  for (const Column& column : columns) {
    const std::vector<int64_t> categories = get_kind(column).get_categories(column);
    variables.categories.append_range(categories);
    if (categories.size() > 1) variables.gated.push_back(std::ssize(variables.categories) - 1);
  }
  variables.features = std::ssize(variables.categories);
  return variables;
}

ColumnMap::ColumnMap(const std::vector<Column>& columns, double knee, bool is_adaptive)
    : feature_columns_(
          register_derived("varying", torch::tensor(compute_feature_columns(columns), torch::kLong))) {
  for (size_t type = 0; type < kColumnKinds.size(); ++type)
    add_group(static_cast<ColumnType>(type), columns, knee, is_adaptive);
  if (groups_.size() > 1 && std::ranges::contains(columns, ColumnType::kLevel, &Column::type))
    fail<UsageError>("columns of type 'level' cannot be mixed with other column types");
  if (groups_.size() == 1 && feature_columns_.size(0) <= std::ssize(columns)) return;
  const auto compute_order = [&](Tensor Group::* indices) {
    return at::cat(std::vector(std::from_range, std::views::transform(groups_, indices))).argsort();
  };
  column_order_ = register_derived("column_order", compute_order(&Group::columns));
  feature_order_ = register_derived("feature_order", compute_order(&Group::features));
}

ColumnMap::ColumnMap(const Schema& schema, double knee, bool is_adaptive)
    : ColumnMap(schema.get_base_features(), knee, is_adaptive) {
  if (!schema.relations.empty())
    relations_ = register_module("relations", std::make_shared<RelationMap>(schema));
}

void ColumnMap::add_group(ColumnType type, const std::vector<Column>& columns, double knee,
                          bool is_adaptive) {
  const std::vector<int64_t> column_indices = compute_feature_columns(columns);
  std::vector<Column> group_columns;
  std::vector<int64_t> indices, features, gates;
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    if (column.type != type) continue;
    group_columns.push_back(column);
    indices.push_back(index);
    const auto feature_range = std::ranges::equal_range(column_indices, index);
    if (!feature_range.empty()) features.push_back(feature_range.end() - column_indices.begin() - 1);
    if (feature_range.size() > 1) gates.push_back(feature_range.begin() - column_indices.begin());
  }
  if (group_columns.empty()) return;
  features.append_range(gates);

  RealTransforms transforms{.scaler = {}, .bounds = {}, .uses_limits = knee != Standardize::kNoKnee};
  if (type == ColumnType::kReal) {
    transforms.scaler = scaler_ =
        register_module("units", std::make_shared<Standardize>(std::ssize(group_columns), knee, is_adaptive));
    if (std::ranges::any_of(group_columns, &Column::is_bounded))
      transforms.bounds = register_module("bounds", std::make_shared<Bounds>(group_columns));
  }
  const std::string name(get_type_name(type));
  groups_.push_back(
      {register_module(name, get_kind(group_columns.front()).make_codec(group_columns, transforms)),
       register_derived(name + "_columns", torch::tensor(indices)),
       register_derived(name + "_features", torch::tensor(features, torch::kLong))});
  if (type == ColumnType::kReal) real_codec_ = std::static_pointer_cast<RealCodec>(groups_.back().codec);
}

template <class N>
BasicMapped<N> ColumnMap::encode_base(const N& x, const N& shift) const {
  if (!column_order_.defined()) return groups_.front().codec->encode(x, shift);
  BasicMapped<N> result;
  for (const Group& group : groups_) {
    const BasicMapped<N> part = group.codec->encode(x.index_select(1, group.columns), shift);
    result = {concat_columns(result.value, part.value), concat_columns(result.log_det, part.log_det)};
  }
  return {result.value.index_select(1, feature_order_), result.log_det.index_select(1, column_order_)};
}

template <class N>
N ColumnMap::decode_base(const N& features) const {
  if (!column_order_.defined()) return groups_.front().codec->decode(features);
  N cells;
  for (const Group& group : groups_)
    cells = concat_columns(cells, group.codec->decode(features.index_select(1, group.features)));
  return cells.index_select(1, column_order_);
}

template <class N>
BasicMapped<N> ColumnMap::encode(const N& x, const N& shift) const {
  if (!relations_) return encode_base(x, shift);
  const auto [base, penalties] = relations_->remove_derived(x);
  const auto [features, terms] = encode_base(base, shift);
  return {features, terms + penalties};
}

template <class N>
N ColumnMap::decode(const N& features) const {
  return relations_ ? relations_->enforce(decode_base(features)) : decode_base(features);
}

template Mapped ColumnMap::encode(const Tensor&, const Tensor&) const;
template BasicMapped<ir::Value> ColumnMap::encode(const ir::Value&, const ir::Value&) const;
template Tensor ColumnMap::decode_base(const Tensor&) const;
template Tensor ColumnMap::decode(const Tensor&) const;
template ir::Value ColumnMap::decode(const ir::Value&) const;

void ColumnMap::initialize(const Tensor& x) {
  constexpr int64_t kSampleRows = 100'000;
  if (real_codec_)
    real_codec_->initialize(select_reals(real_codec_->is_plain() ? x : subsample_rows(x, kSampleRows)));
}

Tensor ColumnMap::round_cells(const Tensor& x) const {
  return real_codec_ ? x.index_copy(1, groups_.front().columns, real_codec_->round_cells(select_reals(x)))
                     : x;
}

Mapped ColumnMap::draw_jitter(const Tensor& x, bool dequantizes, const at::Generator& generator) const {
  return real_codec_ ? real_codec_->draw_jitter(select_reals(x), dequantizes, generator) : Mapped();
}

std::pair<Tensor, Tensor> ColumnMap::enumerate_images(const Tensor& x) const {
  if (!real_codec_ || !real_codec_->has_images()) return {};
  return real_codec_->enumerate_images(select_reals(x));
}

ir::Value ColumnMap::lower_image_sum(const ir::Value& x,
                                     const std::function<ir::Value(const ir::Value&)>& score) const {
  return real_codec_ && real_codec_->has_images() ? real_codec_->lower_image_sum(select_reals(x), score)
                                                  : score({});
}

}  // namespace dgm
