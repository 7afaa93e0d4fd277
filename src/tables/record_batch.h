#pragma once

#include <arrow/type_fwd.h>

#include "dgm/tables/writer.h"

namespace dgm {

/// Converts `blocks` to Arrow: numbers to float64 and empty cells to null. Copied columns keep their type.
std::shared_ptr<arrow::RecordBatch> make_record_batch(const std::vector<std::string>& names,
                                                      const std::vector<Cells>& blocks, int64_t rows);

std::shared_ptr<arrow::Table> concat_batches(const std::vector<std::shared_ptr<arrow::RecordBatch>>& batches);

}  // namespace dgm
