// Tables whose columns are typed Arrow arrays: Parquet and Feather.
#pragma once

#include <arrow/type_fwd.h>

#include <functional>

#include "tables/readers.h"

namespace dgm {

/// Returns the next batch of rows, or null after the last. All batches have the same schema.
using BatchSource = std::function<std::shared_ptr<arrow::Table>()>;

/// Returns a reader that regroups the batches of `read_batch` into chunks of `size`.
std::unique_ptr<ChunkReader> make_arrow_reader(std::string name, BatchSource read_batch, ChunkSize size);

}  // namespace dgm
