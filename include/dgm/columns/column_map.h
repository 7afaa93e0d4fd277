#pragma once

#include "dgm/bijections/standardize.h"
#include "dgm/columns/schema.h"
#include "dgm/core/random.h"

namespace dgm {

class ColumnCodec;
class RealCodec;
class RelationMap;

/// Converts between the user's columns and a model's features, through a ColumnCodec for each type of column:
/// real columns are standardized, categorical ones become 0, 1, ..., levels run from 0 to 1, and constants
/// are dropped. A real column with point masses is two features, a gate and the value. N is a float64 matrix
/// or an ir::Value.
class ColumnMap : public Module {
 public:
  /// `knee` and `is_adaptive` are passed to Standardize.
  ColumnMap(const std::vector<Column>& columns, double knee, bool is_adaptive = false);
  /// Maps the features of `schema`, and also applies its relations.
  ColumnMap(const Schema& schema, double knee, bool is_adaptive);

  /// Returns the model variables that encode `columns`.
  static Variables make_variables(const std::vector<Column>& columns);
  /// Returns the index in `columns` of each feature's column.
  static std::vector<int64_t> compute_feature_columns(const std::vector<Column>& columns);

  /// Fits the transforms to `x` [rows, columns], once.
  void initialize(const torch::Tensor& x);

  /// Returns the features [rows, features] of `x` [rows, columns], and each cell's log-density term: the
  /// log-derivative for a real cell, 0 for other types, or -inf outside the column's support. `shift` [rows,
  /// real columns] is added first, if defined.
  template <class N>
  BasicMapped<N> encode(const N& x, const N& shift = {}) const;
  /// Returns the cells [rows, columns] for `features`.
  template <class N>
  N decode(const N& features) const;
  /// Returns `decode` without the relations, so each cell depends only on its own column's features.
  template <class N>
  N decode_base(const N& features) const;

  /// Returns `x` [rows, columns] with each real column rounded to its grid and clamped to its range.
  torch::Tensor round_cells(const torch::Tensor& x) const;

  /// Draws a `shift` for training on `x`, and a per-row log-density term that makes the mean a lower bound.
  /// The shift selects an image of each periodic value and, if `dequantizes`, adds uniform noise of one grid
  /// step. Both tensors are undefined if no column needs a shift.
  Mapped draw_jitter(const torch::Tensor& x, bool dequantizes, const at::Generator& generator) const;

  /// Returns the row index and `shift` of each periodic image of `x`; undefined if no column has images.
  std::pair<torch::Tensor, torch::Tensor> enumerate_images(const torch::Tensor& x) const;
  /// Records log Σ exp(score(shift)) over the periodic images of the row `x`.
  ir::Value lower_image_sum(const ir::Value& x,
                            const std::function<ir::Value(const ir::Value& shift)>& score) const;

  /// Returns null if there are no relations.
  const RelationMap* relations() const { return relations_.get(); }
  /// Returns the transform of the real columns, or null if there are none.
  const std::shared_ptr<Standardize>& scaler() const { return scaler_; }
  /// Returns the index of each feature's column, on the device.
  const torch::Tensor& feature_columns() const { return feature_columns_; }
  /// Returns the feature index of each real column's value. Requires at least one real column.
  torch::Tensor get_real_features() const {
    return groups_.front().features.slice(0, 0, scaler_->features());
  }

 private:
  /// The columns of one type and their features, as indices. The real columns come first.
  struct Group {
    std::shared_ptr<ColumnCodec> codec;
    torch::Tensor columns, features;
  };

  void add_group(ColumnType type, const std::vector<Column>& columns, double knee, bool is_adaptive);
  template <class N>
  BasicMapped<N> encode_base(const N& x, const N& shift) const;
  template <class N>
  N select_reals(const N& x) const {
    return groups_.size() == 1 ? x : x.index_select(1, groups_.front().columns);
  }

  std::vector<Group> groups_;
  std::shared_ptr<Standardize> scaler_;
  std::shared_ptr<RealCodec> real_codec_;
  std::shared_ptr<RelationMap> relations_;
  torch::Tensor feature_columns_;
  torch::Tensor column_order_, feature_order_;  // permutations; undefined if both are the identity
};

}  // namespace dgm
