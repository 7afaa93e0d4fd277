#include "columns/column_codec.h"

#include "columns/real_codec.h"
#include "columns/value_table.h"

namespace dgm {
namespace {

/// Returns 0 where `is_possible`, and elsewhere -inf, or NaN for a cell that is NaN.
template <class N>
N compute_support_term(const N& is_possible, const N& cells) {
  return where(is_possible, 0, cells.clamp_max(-std::numeric_limits<double>::infinity()));
}

/// A feature is the index of the cell among the column's values.
class CategoricalCodec : public ColumnCodec {
 public:
  CategoricalCodec(const std::vector<Column>& columns, const RealTransforms& /*transforms*/)
      : values_(register_module("values", std::make_shared<ValueTable>(columns))) {
    if (std::ranges::none_of(columns, &Column::is_ordinal)) return;
    const auto get_step = [](const Column& column) { return column.is_ordinal() ? column.grid.step : 0; };
    steps_ = register_derived(
        "steps", to_tensor(std::vector(std::from_range, std::views::transform(columns, get_step))));
  }

  static bool has_valid_values(const Column& column) { return column.values.size() > 1; }
  static std::vector<int64_t> get_categories(const Column& column) { return {std::ssize(column.values)}; }

  template <class N>
  BasicMapped<N> encode_cells(const N& cells, const N& /*shift*/) const {
    const auto [codes, is_equal] = values_->match(cells.detach());
    const N terms = compute_support_term(is_equal, cells.detach());
    if (!steps_.defined()) return {codes, terms};
    // The probability of an unseen ordinal value falls as the square of its distance from the nearest
    // category.
    const N distance = abs(cells.detach() - values_->get_values(codes)) / steps_;
    return {codes, where((steps_ > 0) & ~is_equal, kViolationPenalty - 2 * log1p(distance), terms)};
  }
  template <class N>
  N decode_features(const N& features) const {
    return values_->get_values(features);
  }

 private:
  std::shared_ptr<ValueTable> values_;
  torch::Tensor steps_;  // 0 for a column that is not ordinal; undefined if none is
};

/// A constant column has no feature.
class ConstantCodec : public CategoricalCodec {
 public:
  ConstantCodec(const std::vector<Column>& columns, const RealTransforms& transforms)
      : CategoricalCodec(columns, transforms),
        zeros_(register_derived("zeros", torch::zeros({std::ssize(columns)}, torch::kDouble))) {}

  static bool has_valid_values(const Column& column) { return column.values.size() == 1; }
  static std::vector<int64_t> get_categories(const Column& /*column*/) { return {}; }

  template <class N>
  BasicMapped<N> encode_cells(const N& cells, const N& shift) const {
    return {cells.slice(1, 0, 0), CategoricalCodec::encode_cells(cells, shift).log_det};
  }
  template <class N>
  N decode_features(const N& features) const {
    return CategoricalCodec::decode_features(features.sum(1, /*keepdim=*/true) + zeros_);
  }

 private:
  torch::Tensor zeros_;
};

/// A feature is the cell divided by the column's maximum, as the probability of a bit.
class LevelCodec : public ColumnCodec {
 public:
  LevelCodec(const std::vector<Column>& columns, const RealTransforms& /*transforms*/) {
    const auto get_maximum = [](const Column& column) { return column.values.back(); };
    maxima_ = register_derived(
        "maxima", torch::tensor(std::vector(std::from_range, std::views::transform(columns, get_maximum)),
                                torch::kDouble));
  }

  static bool has_valid_values(const Column& column) {
    return column.values.size() == 2 && column.values[0] == 0;
  }
  static std::vector<int64_t> get_categories(const Column& /*column*/) { return {2}; }

  template <class N>
  BasicMapped<N> encode_cells(const N& cells, const N& /*shift*/) const {
    const N probability = cells / maxima_;
    const N clamped = probability.clamp(0, 1);
    return {clamped, compute_support_term(clamped == probability, cells.detach())};
  }
  template <class N>
  N decode_features(const N& features) const {
    return features * maxima_;
  }

 private:
  torch::Tensor maxima_;
};

template <class Codec>
constexpr ColumnKind make_kind(const char* name) noexcept {
  return {name, Codec::has_valid_values, Codec::get_categories,
          [](const std::vector<Column>& columns,
             const RealTransforms& transforms) -> std::shared_ptr<ColumnCodec> {
            return std::make_shared<GenericCodec<Codec>>(columns, transforms);
          }};
}

}  // namespace

constinit const std::array<ColumnKind, 4> kColumnKinds = {
    make_kind<RealCodec>("real"), make_kind<CategoricalCodec>("categorical"),
    make_kind<ConstantCodec>("constant"), make_kind<LevelCodec>("level")};

}  // namespace dgm
