#pragma once

#include <variant>

#include "dgm/tables/table.h"

namespace dgm {

/// An input table: a path for `read_table`, which is streamed, or an in-memory table.
class DataSource {
 public:
  DataSource(std::string path) : value_(std::move(path)) {}
  DataSource(const char* path) : value_(std::string(path)) {}
  DataSource(std::shared_ptr<const Table> table);
  DataSource(std::shared_ptr<Table> table) : DataSource(std::shared_ptr<const Table>(std::move(table))) {}
  DataSource(std::unique_ptr<Table> table) : DataSource(std::shared_ptr<const Table>(std::move(table))) {}

  /// Returns the path, or null for an in-memory table.
  const std::string* get_path() const { return std::get_if<std::string>(&value_); }

  /// Reads the whole table. For an in-memory table, only `options.missing_values` applies.
  std::unique_ptr<Table> read(const ReadOptions& options) const;

 private:
  std::variant<std::string, std::shared_ptr<const Table>> value_;
};

}  // namespace dgm
