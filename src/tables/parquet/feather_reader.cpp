// Feather version 2, which is Arrow's IPC file format.

#include <arrow/ipc/reader.h>
#include <arrow/table.h>

#include "tables/arrow_result.h"
#include "tables/arrow_table.h"

namespace dgm {

bool is_feather(Input& input) { return input.peek(8) == std::string_view("ARROW1\0\0", 8); }

std::unique_ptr<ChunkReader> open_feather(Input& input, ChunkSize size) {
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.memory_pool = arrow::system_memory_pool();
  options.use_threads = false;
  const auto file = unwrap_result(
      arrow::ipc::RecordBatchFileReader::Open(input.open_random_access().first, options), input.name());
  check_column_count(input.name(), file->schema()->num_fields());
  const auto read_batch = [file, name = input.name(), index = 0]() mutable -> std::shared_ptr<arrow::Table> {
    if (index == file->num_record_batches()) return nullptr;
    return unwrap_result(
        arrow::Table::FromRecordBatches({unwrap_result(file->ReadRecordBatch(index++), name)}), name);
  };
  return make_arrow_reader(input.name(), read_batch, size);
}

}  // namespace dgm
