#pragma once

#include "dgm/columns/schema.h"
#include "dgm/core/module.h"
#include "ir/builder.h"

namespace dgm {

/// The sorted `values` of some columns: their categories, or their point masses. Arguments are float64
/// matrices [rows, columns], or rows of a Program.
class ValueTable : public Module {
 public:
  template <class N>
  struct Match {
    N codes;  ///< The index of the nearest value, or NaN for NaN.
    N is_equal;
  };

  explicit ValueTable(const std::vector<Column>& columns);

  /// Matches `cells` to the values. Equality in float32 counts, since a cell may have been rounded to it.
  template <class N>
  Match<N> match(const N& cells) const {
    const N codes = search(cells);
    return {where(isnan(cells), cells, codes),
            (cells == lookup(values_, codes)) | (cells == lookup(rounded_, codes))};
  }

  /// Returns the values at `codes`, which are rounded. A negative code or NaN counts as 0.
  template <class N>
  N get_values(const N& codes) const {
    return lookup(values_, where(codes > 0, round(codes.detach()), 0));
  }

 private:
  torch::Tensor search(const torch::Tensor& cells) const;
  ir::Value search(const ir::Value& cells) const;
  torch::Tensor lookup(const torch::Tensor& table, const torch::Tensor& codes) const;
  ir::Value lookup(const torch::Tensor& table, const ir::Value& codes) const;

  torch::Tensor values_, rounded_;  // those of all columns, concatenated
  torch::Tensor first_, last_;      // each column's range in those
  torch::Tensor midpoints_;         // a row for each column, padded with infinity
};

}  // namespace dgm
