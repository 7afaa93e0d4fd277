#pragma once

#include <optional>

#include "dgm/columns/schema.h"
#include "dgm/core/model.h"
#include "dgm/train/dataset.h"

namespace dgm {

/// The row indices of a training and validation split.
struct Holdout {
  torch::Tensor train_indices, valid_indices;
};

/// Returns the index [rows] of each row's subject, or an undefined tensor if no subject has several rows.
/// Without `data.group`, subjects are inferred from the real features of `schema`, which may be null.
torch::Tensor find_subjects(const Dataset& data, const Schema* schema);

/// Returns the number of validation rows: `fraction` of `data`, or by default about a tenth of its subjects.
int64_t choose_holdout_size(const Dataset& data, const Model& model, double rows_per_subject,
                            std::optional<double> fraction);

/// Holds out about `count` random rows of `data`. The rows of a subject in `data.group` stay in the same
/// subset. So do duplicate rows, unless `columns` are so coarse that rows coincide by chance: holding out all
/// of those would remove a whole cell.
Holdout split_holdout(const Dataset& data, const std::vector<Column>& columns, int64_t count,
                      const at::Generator& generator);

/// Returns placeholder columns that mark the categorical features of `variables`.
std::vector<Column> make_placeholder_columns(const Variables& variables);

}  // namespace dgm
