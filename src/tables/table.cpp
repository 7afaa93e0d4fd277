#include "dgm/tables/table.h"

#include "core/checks.h"
#include "tables/readers.h"
#include "tables/unicode.h"

namespace dgm {

NameIndex::NameIndex(const std::vector<std::string>& names) {
  for (int i = 0; i < std::ssize(names); ++i) {
    exact_.emplace(names[i], i);
    if (const auto [entry, is_inserted] = by_match_key_.emplace(make_match_key(names[i]), i); !is_inserted)
      entry->second.reset();
  }
  for (int i = 0; i < std::ssize(names); ++i) exact_.emplace(normalize_unicode(names[i]), i);
}

std::optional<int> NameIndex::find(const std::string& name) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return found->second;
  if (const auto found = exact_.find(normalize_unicode(name)); found != exact_.end()) return found->second;
  const auto found = by_match_key_.find(make_match_key(name));
  return found != by_match_key_.end() ? found->second : std::nullopt;
}

Table::Table(std::string source, std::vector<std::string> names, int64_t columns, int64_t rows)
    : source_(std::move(source)), names_(std::move(names)), has_header_(!names_.empty()), rows_(rows) {
  if (rows == 0 || columns == 0) fail("{} has no rows of data", source_);
  check_column_count(source_, columns);
  names_.resize(columns);
  header_ = names_;
  for (int i = 0, index_count = 0; i < columns; ++i) {
    std::string& name = names_[i];
    const bool is_leading = has_header_ && i == index_count && i + 1 < columns;
    if (name.starts_with("__index_level_") ||
        (is_leading && (name.empty() || name == fmt::format("Unnamed: {}", i))))
      name = ++index_count == 1 ? kIndexName : fmt::format("(index {})", index_count);
    if (name.empty()) header_[i] = name = fmt::format("x{}", i);
  }
  index_ = NameIndex(names_);
  for (int i = 0; i < columns; ++i) {
    if (const int first = find(names_[i]).value(); first != i)
      fail("{}: columns {} and {} are both named '{}'", source_, first + 1, i + 1, names_[i]);
  }
}

std::vector<std::string> Table::read_text(int column, int64_t max_rows) const {
  std::vector<std::string> cells;
  cells.reserve(std::min(rows_, max_rows));
  scan_cells(column, max_rows, [&](std::string_view cell) {
    cells.emplace_back(cell);
    return true;
  });
  return cells;
}

std::string Table::describe_missing_column(const std::string& name) const {
  if (has_header_) return fmt::format("{} has no column '{}'; {}", source_, name, suggest_name(name, names_));
  return fmt::format("{} has no column '{}': it has no header, so its columns are x0 to {}", source_, name,
                     names_.back());
}

std::string Table::describe_unreadable_cell(int64_t row, int column, std::string_view cell,
                                            std::string_view expected) const {
  std::string message = fmt::format("{}: '{:.60}' is not {}", format_location(row, column), cell, expected);
  // --missing-values is comma-separated, so it cannot contain a comma.
  if (!cell.contains(','))
    message += fmt::format("; if it means a missing value, pass --missing-values '{:.60}'", cell);
  if (has_header_ && first_row_ + row == 0 && get_declared_type(column).kind == DeclaredType::Kind::kNone)
    message += "; if the row belongs to the header, pass --header-rows 2";
  return message;
}

void check_column_count(const std::string& source, int64_t columns) {
  if (columns > kMaxColumns)
    fail("{} has {} columns, which exceeds the limit of {}", source, columns, kMaxColumns);
}

}  // namespace dgm
