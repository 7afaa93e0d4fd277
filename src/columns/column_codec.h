#pragma once

#include "dgm/columns/schema.h"
#include "dgm/core/module.h"
#include "ir/builder.h"

namespace dgm {

class Bounds;
class Standardize;

/// The real columns' transforms, which are saved under the ColumnMap. `bounds` is null if none is bounded.
struct RealTransforms {
  std::shared_ptr<Standardize> scaler;
  std::shared_ptr<Bounds> bounds;
  bool uses_limits = false;  ///< Whether samples are clamped to Column::limits.
};

/// Converts all columns of one ColumnType between the user's cells and a model's features. Arguments are
/// float64 matrices, or rows of a Program. The features are each column's value, followed by any gates.
class ColumnCodec : public Module {
 public:
  /// Returns the features, and each cell's term of the log-density, which is -inf for an impossible cell.
  /// `shift` is added to real cells, and may be undefined.
  virtual Mapped encode(const torch::Tensor& cells, const torch::Tensor& shift) const = 0;
  virtual BasicMapped<ir::Value> encode(const ir::Value& cells, const ir::Value& shift) const = 0;
  virtual torch::Tensor decode(const torch::Tensor& features) const = 0;
  virtual ir::Value decode(const ir::Value& features) const = 0;
};

/// Implements both overloads of each method by the templates `encode_cells` and `decode_features` of `Codec`.
template <class Codec>
class GenericCodec final : public Codec {
 public:
  using Codec::Codec;

  Mapped encode(const torch::Tensor& cells, const torch::Tensor& shift) const override {
    return this->encode_cells(cells, shift);
  }
  BasicMapped<ir::Value> encode(const ir::Value& cells, const ir::Value& shift) const override {
    return this->encode_cells(cells, shift);
  }
  torch::Tensor decode(const torch::Tensor& features) const override {
    return this->decode_features(features).contiguous();
  }
  ir::Value decode(const ir::Value& features) const override { return this->decode_features(features); }
};

/// The name and operations of one ColumnType.
struct ColumnKind {
  std::string_view name;
  /// Returns whether `column.values` and `column.labels` are valid for the type.
  bool (*has_valid_values)(const Column& column);
  /// Returns the category count of each of the column's features, or 0 for a real one. A gate comes first.
  std::vector<int64_t> (*get_categories)(const Column& column);
  std::shared_ptr<ColumnCodec> (*make_codec)(const std::vector<Column>& columns,
                                             const RealTransforms& transforms);
};

/// Indexed by ColumnType.
extern const std::array<ColumnKind, 4> kColumnKinds;

inline const ColumnKind& get_kind(const Column& column) {
  return kColumnKinds[std::to_underlying(column.type)];
}

}  // namespace dgm
