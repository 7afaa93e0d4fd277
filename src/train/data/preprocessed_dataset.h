#pragma once

#include "dgm/columns/table_model.h"
#include "dgm/train/row_store.h"
#include "train/data/missing_value_sampler.h"

namespace dgm {

/// Returns the rows of `data` with nonzero weight. Throws on a wrong shape for `model` or a non-finite value,
/// other than NaN in `x`.
Dataset validate_dataset(const Dataset& data, const Model& model);

/// Rows in the fitted model's input format. A TableModel's column transforms run here, not in every step.
class PreprocessedDataset {
 public:
  PreprocessedDataset() = default;
  /// `table` and `store` may be null. If `store` is set, `data` is from its in-memory sample.
  PreprocessedDataset(const Dataset& data, const Model& fitted, const TableModel* table,
                      const at::Generator& generator, const RowStore* store = nullptr);

  /// Returns the in-memory rows, with the initial jitter.
  const Dataset& rows() const { return rows_; }
  /// Returns the in-memory rows, with new jitter from `generator`.
  Dataset redraw_jitter(const at::Generator& generator) const;

  /// Returns the in-memory rows at `indices`, and all spilled rows.
  PreprocessedDataset select(const torch::Tensor& indices) const;

  /// The row count and the mean weight include the spilled rows.
  int64_t size() const { return rows_.rows() + (has_spilled() ? store_->spilled_rows() : 0); }
  double mean_weight() const;

  /// Returns the number of independent subjects, given the mean number of rows for each.
  int64_t get_subject_count() const { return std::llround(static_cast<double>(size()) / rows_per_subject); }

  /// Returns `rows` with their missing values drawn by `missing_value_sampler`, if that is set.
  Dataset complete_rows(const Dataset& rows, const at::Generator& generator) const {
    return missing_value_sampler ? missing_value_sampler->complete_rows(rows, generator) : rows;
  }

  bool has_spilled() const { return store_ != nullptr; }
  int64_t window_count() const { return has_spilled() ? store_->window_count() : 1; }

  /// Reads and preprocesses window `index` of the store.
  Dataset load_spilled_window(int64_t index, uint64_t seed, const at::Generator& generator) const;

  /// Returns spilled window `index`, followed by its slice of this rank's in-memory rows.
  Dataset load_window(int64_t index, uint64_t seed, const at::Generator& generator,
                      const ProcessGroup& group) const;

  double rows_per_subject = 1;
  /// Null if no row is incomplete, or if the fitted model marginalises missing values.
  std::shared_ptr<const MissingValueSampler> missing_value_sampler;

 private:
  Mapped draw_jitter(const torch::Tensor& x, const at::Generator& generator) const;
  Dataset preprocess(const Dataset& data, const at::Generator& generator) const;

  const Model* model_ = nullptr;
  const TableModel* table_ = nullptr;
  const RowStore* store_ = nullptr;
  bool dequantizes_ = false;
  Dataset rows_;
  Dataset raw_rows_;  // kept only for jitter
};

}  // namespace dgm
