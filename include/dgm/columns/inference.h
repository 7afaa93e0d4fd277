#pragma once

#include "dgm/columns/schema.h"
#include "dgm/core/model.h"

namespace dgm {

/// Returns a real `column` with the grid, support, limits and weekly cycle inferred from `cells` [rows],
/// which may contain NaN. If `abilities` has categories, also infers point masses, or converts a column with
/// few distinct values to an ordinal or categorical one. If `groups` [rows] is defined, equal cells of one
/// group count once.
Column refine_column(Column column, const torch::Tensor& cells, const Abilities& abilities,
                     const torch::Tensor& groups = {});

/// Infers a column for each of `names` from `rows` [rows, names.size()], for a model with `abilities`.
std::vector<Column> infer_columns(const std::vector<std::string>& names, const torch::Tensor& rows,
                                  const Abilities& abilities = {});

/// Returns the mappings, sums and orders among the features of `schema` that hold in every row of `x` [rows,
/// features], and cannot be chance. `groups` [rows] may be undefined.
std::vector<Relation> infer_relations(const Schema& schema, const torch::Tensor& x,
                                      const Abilities& abilities = {}, const torch::Tensor& groups = {});

/// Returns a key [rows] for each row's subject, if the values of two many-valued columns of `x` [rows,
/// columns] recur together. Otherwise the result is undefined.
torch::Tensor infer_groups(const torch::Tensor& x);

/// Returns the mean number of rows for each distinct key of `groups` [rows], or 1 if it is undefined.
double count_rows_per_group(const torch::Tensor& groups);

}  // namespace dgm
