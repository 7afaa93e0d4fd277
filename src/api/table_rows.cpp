#include "api/table_rows.h"

#include <numeric>

#include "api/pixels.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"

namespace dgm::api {
namespace {

/// Returns the cells of `table` in `selection`, as [rows, selected columns].
torch::Tensor read_selected_cells(const Table& table, const Selection& selection) {
  const std::vector<int> columns = selection.get_all_columns();
  const auto is_read_separately = [&](size_t i) {
    return i < selection.column_specs.size()
               ? !selection.column_specs[i].labels.empty() || selection.column_specs[i].clock != Clock::kNone
               : std::ranges::count(columns, columns[i]) > 1;
  };
  const auto read_separately = [&](size_t i) {
    // A weight column that is also a feature needs its own call, since `numbers` parses columns concurrently.
    if (i == selection.column_specs.size()) return table.read_numbers({columns[i]}).squeeze(1);
    const Column& spec = selection.column_specs[i];
    return spec.labels.empty() ? table.read_times(columns[i], spec.clock)
                               : table.encode_labels(columns[i], spec.labels);
  };
  std::vector<int> numeric_columns;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!is_read_separately(i)) numeric_columns.push_back(columns[i]);
  }
  torch::Tensor numbers = table.read_numbers(numeric_columns);
  if (numeric_columns.size() == columns.size()) return numbers;
  std::vector<torch::Tensor> cells;
  int64_t numeric_index = 0;
  for (size_t i = 0; i < columns.size(); ++i)
    cells.push_back(is_read_separately(i) ? read_separately(i) : numbers.select(1, numeric_index++));
  return at::stack(cells, 1);
}

}  // namespace

std::pair<int64_t, int64_t> find_first_true(const torch::Tensor& cells) {
  const auto row = cells.any(1).to(torch::kByte).argmax().item<int64_t>();
  return {row, cells[row].to(torch::kByte).argmax().item<int64_t>()};
}

std::vector<int> find_columns(const Table& table, const std::string& flag,
                              const std::vector<std::string>& names) {
  std::vector<int> columns;
  for (const std::string& name : names) {
    const auto column = table.find(name);
    if (!column) fail<UsageError>("--{}: {}", flag, table.describe_missing_column(name));
    columns.push_back(*column);
  }
  return columns;
}

std::vector<int> match_columns(const Table& table, const std::vector<std::string>& names) {
  std::vector<int> columns;
  for (const std::string& name : names) {
    const auto column = table.find(name);
    if (!column && !table.has_header() && table.names().size() == names.size()) {
      columns.resize(names.size());
      std::ranges::iota(columns, 0);
      break;
    }
    if (!column) fail("{}", table.describe_missing_column(name));
    if (table.names()[*column] != name && std::ranges::contains(names, table.names()[*column])) {
      fail("{} has no column '{}'", table.source(), name);
    }
    columns.push_back(*column);
  }
  return columns;
}

std::vector<int> Selection::get_all_columns() const {
  std::vector<int> columns = features;
  columns.append_range(context);
  if (weight) columns.push_back(*weight);
  return columns;
}

ColumnCopier::ColumnMap Selection::find_column_specs(const std::vector<int>& columns) const {
  ColumnCopier::ColumnMap found;
  for (const int column : columns) found[column] = nullptr;
  for (const auto& [column, spec] : std::views::zip(get_all_columns(), column_specs)) {
    if (found.contains(column)) found[column] = &spec;
  }
  return found;
}

std::optional<int> find_weight_column(const std::optional<std::string>& requested, const Table& table,
                                      const Schema& schema) {
  const std::string name(trim(requested.value_or(schema.weight)));
  if (name.empty()) return std::nullopt;
  return requested ? find_columns(table, "weight", {name}).front() : table.find(name);
}

Selection Selection::match(const Table& table, const Schema& schema) {
  const std::vector<int> found = match_columns(table, get_column_names(schema.columns()));
  const auto split = found.begin() + std::ssize(schema.features);
  Selection selection{{found.begin(), split}, {split, found.end()}};
  selection.column_specs = schema.columns();
  return selection;
}

Selection Selection::match(const Table& table, const TableModel& model) {
  const std::optional<Image>& image = model.schema().image;
  if (image) check_image_size(table, *image);
  Selection selection = match(table, model.schema());
  selection.image = image;
  selection.allows_missing_features = model.schema().features.front().type != ColumnType::kLevel;
  return selection;
}

TableRows::TableRows(const Table& source, Selection columns) : table(source), selection(std::move(columns)) {
  const torch::Tensor numbers = read_selected_cells(table, selection);
  const auto feature_count = std::ssize(selection.features);
  data.x = numbers.narrow(1, 0, feature_count);
  if (selection.image) check_image_scale(table, data.x, *selection.image);
  if (!selection.context.empty())
    data.context = numbers.narrow(1, feature_count, std::ssize(selection.context));
  if (selection.weight) {
    data.weight = numbers.select(1, -1);
    if (const torch::Tensor negative = data.weight.unsqueeze(1) < 0; negative.any().item<bool>()) {
      fail("{}: a weight cannot be negative",
           table.format_location(find_first_true(negative).first, *selection.weight));
    }
  }
  if (!contains_nan(numbers)) {
    complete = torch::ones({table.rows()}, torch::kBool);
    return;
  }
  complete = numbers.amax(1).isnan().logical_not();
  if (selection.allows_missing_features) {
    const torch::Tensor is_missing_cell = numbers.isnan();
    complete = ~is_missing_cell.slice(1, feature_count).any(1);
    if (!selection.allows_empty_rows) complete &= ~is_missing_cell.slice(1, 0, feature_count).all(1);
  }
  incomplete_count = table.rows() - complete.sum().item<int64_t>();
}

std::string TableRows::describe_first_missing_value() const {
  const torch::Tensor is_missing = read_selected_cells(table, selection).isnan() & ~complete.unsqueeze(1);
  const auto feature_count = std::ssize(selection.features);
  if (selection.allows_missing_features)
    is_missing.slice(1, 0, feature_count).logical_and_(~is_missing.slice(1, feature_count).any(1, true));
  const auto [row, column] = find_first_true(is_missing);
  return table.format_location(row, selection.get_all_columns()[column]);
}

Dataset TableRows::get_complete_rows() const {
  return incomplete_count == 0 ? data : data.select(complete.nonzero().squeeze(1));
}

torch::Tensor TableRows::map_complete_rows(const std::function<torch::Tensor(const Dataset&)>& function,
                                           BatchExecutor* executor) const {
  const Dataset rows = get_complete_rows();
  BatchExecutor serial_executor;
  torch::Tensor result =
      (executor != nullptr ? *executor : serial_executor)
          .map_batches(rows.rows(), std::max<int64_t>(1, data.x.size(1)),
                       [&](int64_t first, int64_t end) { return function(rows.slice(first, end)); });
  if (incomplete_count == 0) return result;
  return result.new_full({data.rows(), result.size(1)}, std::nan(""))
      .index_copy_(0, complete.nonzero().squeeze(1), result);
}

std::string TableRows::describe_first_impossible(const torch::Tensor& cells,
                                                 const std::vector<Column>& columns) const {
  const auto [row, column] = find_first_true(cells);
  const int table_column = selection.get_all_columns()[column];
  const Range& range = columns[column].range;
  return fmt::format(
      "{}: '{:.60}' {}", table.format_location(row, table_column),
      table.read_text(table_column, row + 1).back(),
      columns[column].is_bounded() ? fmt::format("is outside the bounds {} and {}", range.low, range.high)
      : table.read_text(table_column, row + 1).back() == "NA"
          ? "was never seen in training; if it denotes a missing value, pass --missing-values NA"
          : "was never seen in training");
}

}  // namespace dgm::api
