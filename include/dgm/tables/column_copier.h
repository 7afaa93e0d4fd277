#pragma once

#include <map>
#include <set>

#include "dgm/tables/writer.h"

namespace dgm {

/// Copies columns from a table's chunks to an output file, with one type per column. Values, declared types
/// and text are preserved. Text is converted to numbers or times only for a typed output format, and only if
/// the conversion is lossless.
class ColumnCopier {
 public:
  /// Maps each column index to copy to the corresponding model column, or to null if there is none.
  using ColumnMap = std::map<int, const Column*>;

  /// `output_path` is the TableWriter's path. May re-read the file of `first_chunk` to infer output types.
  ColumnCopier(const std::optional<std::string>& output_path, const Table& first_chunk, ColumnMap columns);

  /// Returns `column` of `chunk`. Non-NaN values in the optional `fills` [rows] (model units) replace cells.
  Cells copy(const Table& chunk, int column, const torch::Tensor& fills = {}) const;

 private:
  ColumnMap columns_;
  std::set<int> converted_;  // text columns written as numbers or times
  bool checks_each_chunk_ = false;
};

/// Returns the rows of `cells` at `indices`.
Cells take_rows(const Cells& cells, const torch::Tensor& indices);

/// Returns `values` [rows] of `model_column` in the Arrow type of `column` of `example`, whose first cell
/// must be null.
Cells make_cells_like(const Table& example, int column, const Column& model_column,
                      const torch::Tensor& values);

}  // namespace dgm
