#pragma once

#include "api/batch_executor.h"
#include "dgm/api/data_source.h"
#include "dgm/api/logger.h"
#include "dgm/tables/reader.h"

namespace dgm::api {

/// Returns `options` with `schema.missing_values` appended.
ReadOptions add_stored_missing_values(ReadOptions options, const Schema& schema);

/// Reads all of `data`, and logs its warnings to `logger`.
std::unique_ptr<Table> read_whole_table(const DataSource& data, const ReadOptions& options,
                                        const Logger& logger);

/// Calls `visit` on each chunk of `data`. If `visit` runs batches on `executor`, the next chunk is
/// prefetched; otherwise only one chunk is in memory at a time.
void for_each_chunk(const DataSource& data, const ReadOptions& options, ChunkSize size, const Logger& logger,
                    const std::function<void(const Table&)>& visit, BatchExecutor* executor = nullptr);

}  // namespace dgm::api
