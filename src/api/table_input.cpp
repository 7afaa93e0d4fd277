#include "api/table_input.h"

#include <future>

#include "core/cancellation.h"

namespace dgm::api {

ReadOptions add_stored_missing_values(ReadOptions options, const Schema& schema) {
  options.missing_values.append_range(schema.missing_values);
  return options;
}

std::unique_ptr<Table> read_whole_table(const DataSource& data, const ReadOptions& options,
                                        const Logger& logger) {
  std::unique_ptr<Table> table = data.read(options);
  for (const std::string& warning : table->get_warnings()) logger.warn(warning);
  return table;
}

void for_each_chunk(const DataSource& data, const ReadOptions& options, ChunkSize size, const Logger& logger,
                    const std::function<void(const Table&)>& visit, BatchExecutor* executor) {
  if (data.get_path() == nullptr) return visit(*read_whole_table(data, options, logger));
  TableReader reader(*data.get_path(), options, size);
  const auto defer_read = [&] {
    return std::async(std::launch::deferred, &TableReader::read_chunk, &reader);
  };
  auto next_chunk = defer_read();
  while (const std::unique_ptr<Table> chunk = next_chunk.get()) {
    throw_if_cancelled();
    next_chunk = defer_read();
    if (executor != nullptr) executor->enqueue_task([&] { next_chunk.wait(); });
    for (const std::string& warning : chunk->get_warnings()) logger.warn(warning);
    visit(*chunk);
  }
}

}  // namespace dgm::api
