#include "dgm/api/data_source.h"

#include "core/checks.h"

namespace dgm {

DataSource::DataSource(std::shared_ptr<const Table> table) : value_(std::move(table)) {
  if (!std::get<1>(value_)) fail<UsageError>("the table is null");
}

std::unique_ptr<Table> DataSource::read(const ReadOptions& options) const {
  if (const std::string* path = get_path()) return read_table(*path, options);
  return std::get<1>(value_)->add_missing_values(options.missing_values);
}

}  // namespace dgm
