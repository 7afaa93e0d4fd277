#include "arrow_streams.h"

#include <arrow/c/bridge.h>
#include <arrow/c/helpers.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include "tables/arrow_result.h"

namespace dgm::python {

constexpr const char* kCapsuleName = "arrow_array_stream";

std::unique_ptr<Table> import_table(nanobind::handle object) {
  const nanobind::object capsule = object.attr("__arrow_c_stream__")();
  auto* const stream =
      static_cast<ArrowArrayStream*>(nanobind::cast<nanobind::capsule>(capsule).data(kCapsuleName));
  return make_table(unwrap_result(unwrap_result(arrow::ImportRecordBatchReader(stream))->ToTable()));
}

nanobind::capsule export_table(const Table& table) {
  arrow::ArrayVector columns;
  SourceColumn column;
  for (int i = 0; i < std::ssize(table.names()); ++i) {
    column = table.get_source_column(i);
    columns.push_back(column.values);
  }
  const auto reader = unwrap_result(
      arrow::RecordBatchReader::Make({arrow::RecordBatch::Make(column.schema, table.rows(), columns)}));
  auto stream = std::make_unique<ArrowArrayStream>();
  check_status(arrow::ExportRecordBatchReader(reader, stream.get()));
  return {stream.release(), kCapsuleName, [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> owned(static_cast<ArrowArrayStream*>(pointer));
            ArrowArrayStreamRelease(owned.get());
          }};
}

}  // namespace dgm::python
