#pragma once

#include "dgm/columns/table_model.h"
#include "dgm/train/train.h"

namespace dgm {

/// Returns the hash of the values of `rows`, chained from `seed`.
uint64_t hash_rows(const Dataset& rows, uint64_t seed = 0);

/// Returns every input that determines a run's result, except the hardware and the time limit. Hash values
/// start with '#'. `table` and `store` may be null.
Checkpoint::Identity make_identity(const Model& fitted, const TableModel* table, const Dataset& data,
                                   const RowStore* store, const TrainOptions& options);

/// Throws `message` unless `text` is equal on all ranks of `group`.
void check_equal_across_ranks(const ProcessGroup& group, const std::string& text, std::string_view message);

}  // namespace dgm
