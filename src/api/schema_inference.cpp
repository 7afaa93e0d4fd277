#include "api/schema_inference.h"

#include <algorithm>

#include "api/pixels.h"
#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "dgm/columns/inference.h"
#include "dgm/models/builtins.h"
#include "tables/missing_values.h"
#include "tables/unicode.h"

namespace dgm::api {
namespace {

/// Returns the role of each column of `table`: the name of the flag that lists it, or "".
std::vector<std::string> assign_roles(const FitOptions& options, const Table& table) {
  std::vector<std::string> roles(table.names().size());
  const std::vector<std::pair<std::string, std::vector<std::string>>> flag_columns = {
      {"columns", options.columns},
      {"drop", options.drop},
      {"context", options.context},
      {"weight", split_list(options.weight.value_or(""))},
      {"group", options.group ? std::vector{*options.group} : std::vector<std::string>()}};
  for (const auto& [flag, names] : flag_columns) {
    for (const int column : find_columns(table, flag, names)) {
      // --columns may list the context and the weight too.
      if (!roles[column].empty() && roles[column] != flag && roles[column] != "columns") {
        fail<UsageError>("column '{}' is in both --{} and --{}", table.names()[column], roles[column], flag);
      }
      roles[column] = flag;
    }
  }
  if (options.weight && std::ranges::count(roles, "weight") != 1)
    fail<UsageError>("--weight: expected one column, got '{}'", *options.weight);
  return roles;
}

/// Returns whether `cells` take exactly two integer values, which no continuous density fits.
bool is_binary(const torch::Tensor& column_cells) {
  const torch::Tensor cells = drop_nans(column_cells);
  if (cells.numel() == 0) return false;
  const auto [min_value, max_value] = cells.aminmax();
  return (((cells == min_value) | (cells == max_value)).all() & (min_value.frac() == 0) &
          (max_value.frac() == 0))
      .item<bool>();
}

/// Returns `inferred.column`, with its values taken from `cells` if it is constant or declared categorical.
Column resolve_values(const InferredColumn& inferred, const torch::Tensor& cells) {
  const Column& base_column = inferred.column;
  if (!base_column.labels.empty()) return base_column;
  Column column = base_column.type == ColumnType::kCategorical
                      ? Column::make_categorical(base_column.name, drop_nans(cells))
                      : Column::make_real(base_column.name, cells);
  column.clock = base_column.clock;
  column.is_compact = base_column.is_compact;
  return column.type == ColumnType::kReal ? base_column : column;
}

void check_declared_types(const TableRows& rows) {
  const torch::Tensor cells = concat_columns(rows.data.x, rows.data.context);
  const std::vector<int> columns = rows.selection.get_all_columns();
  for (int64_t i = 0; i < std::ssize(rows.selection.column_specs); ++i) {
    const Column& declared = rows.selection.column_specs[i];
    if (declared.grid.step == 0 && (!declared.is_bounded() || declared.range.periodic)) continue;
    const torch::Tensor column_cells = cells.select(1, i);
    const torch::Tensor invalid_rows =
        (declared.grid.step > 0 ? column_cells.frac().abs() > 0
                                : (column_cells < declared.range.low) | (column_cells > declared.range.high))
            .nonzero();
    if (invalid_rows.numel() == 0) continue;
    const auto row = invalid_rows[0][0].item<int64_t>();
    fail("{}: {} is invalid for the declared --type ({})", rows.table.format_location(row, columns[i]),
         column_cells[row].item<double>(), declared.get_description());
  }
}

}  // namespace

SchemaInference::SchemaInference(const FitOptions& options, const Table& first_chunk, Recipe initial_recipe)
    : recipe(std::move(initial_recipe)),
      diagnostics(options.logger),
      options_(&options),
      source_(first_chunk.source()),
      names_(first_chunk.names()),
      roles_(assign_roles(options, first_chunk)),
      inferred_columns_(parse_declared_types(options.types, first_chunk)) {
  for (int column = 0; column < std::ssize(roles_); ++column) {
    if (roles_[column].empty() && !options.columns.empty()) roles_[column] = "drop";
    if (roles_[column].empty() && first_chunk.is_index(column) && !inferred_columns_.contains(column))
      exclude_column(column, "the row index");
    if (roles_[column] == "weight") schema.weight = names_[column];
    if (roles_[column] == "group") {
      group_column_ = column;
      exclude_column(column, "the group");
    }
  }
  schema.missing_values = options.read_options.missing_values;
  schema.image = find_image_shape(options.image_shape, first_chunk, std::ssize(make_selection().features));
  if (schema.image && recipe.model == "auto" && options.settings.empty())
    switch_model("dlgm", "the rows are images");
  is_pixel_table_ = schema.image || get_likelihood(recipe) == "bernoulli";

  const Selection selected = make_selection();
  for (const int column : is_pixel_table_ ? selected.context : selected.get_all_columns()) {
    if (column != selected.weight) infer_column_type(first_chunk, column);
  }
  // The identifier with the fewest values gives the most conservative split.
  for (const auto& [column, inferred] : inferred_columns_) {
    if (!options.group && inferred.subject_count > 0 &&
        (!group_column_ || inferred.subject_count < inferred_columns_.at(*group_column_).subject_count))
      group_column_ = column;
  }
  if (group_column_)
    notes_.push_back(fmt::format("rows with the same {} are one subject, which is not split for validation",
                                 names_[*group_column_]));
}

Dataset SchemaInference::read_chunk(const Table& chunk) {
  const bool is_first_chunk = diagnostics.row_count == 0;
  add_labels(chunk);
  if (!is_first_chunk) check_no_codes(chunk);
  std::optional<TableRows> rows;
  try {
    rows.emplace(chunk, make_selection());
  } catch (const CellTypeError& error) {
    if (roles_[error.column] == "weight" || is_pixel_table_) throw;
    fail("{}; if the column contains labels, pass --type '{}=categorical'", error.what(),
         names_[error.column]);
  }
  if (is_first_chunk && !is_pixel_table_ && exclude_empty_columns(*rows))
    rows.emplace(chunk, make_selection());
  check_declared_types(*rows);
  diagnostics.add_rows(*rows);
  if (group_column_) rows->data.group = read_subject_keys(chunk);
  Dataset data = rows->get_complete_rows();
  if (!chunk.is_whole_file()) add_distinct_values(rows->selection, data);
  return data;
}

torch::Tensor SchemaInference::read_subject_keys(const Table& chunk) const {
  std::vector<double> keys;
  for (const std::string& cell : chunk.read_text(group_column_.value(), chunk.rows()))
    keys.push_back(is_missing(cell)
                       ? std::nan("")
                       : static_cast<double>(std::hash<std::string>()(make_match_key(cell)) >> 11U));
  return to_tensor(keys);
}

void SchemaInference::add_labels(const Table& chunk) {
  for (auto& [column, inferred] : inferred_columns_) {
    if (inferred.column.labels.empty() || roles_[column] == "drop") continue;
    std::vector<std::string> labels = inferred.column.labels;
    labels.append_range(chunk.find_labels(column, labels, inferred.is_declared));
    inferred.column = Column::make_text(inferred.column.name, std::move(labels));
  }
}

void SchemaInference::check_no_codes(const Table& chunk) const {
  for (const auto& [column, inferred] : inferred_columns_) {
    if (inferred.is_declared || !inferred.column.labels.empty() || inferred.column.clock != Clock::kNone ||
        roles_[column] == "drop")
      continue;
    if (const std::optional<int64_t> row = chunk.find_identifier_row(column)) {
      fail(
          "{0}: '{1}' is a numeric identifier, but earlier rows were read as numbers; pass --type "
          "'{2}=categorical', "
          "--type '{2}=real' or --drop '{2}'",
          chunk.format_location(*row, column), chunk.read_text(column, *row + 1).back(), names_[column]);
    }
  }
}

void SchemaInference::add_distinct_values(const Selection& selected, const Dataset& rows) {
  const std::vector<int> columns = selected.get_all_columns();
  const auto feature_count = std::ssize(selected.features);
  for (int64_t i = is_pixel_table_ ? feature_count : 0; i < std::ssize(selected.column_specs); ++i) {
    const size_t max_value_count =
        selected.column_specs[i].type == ColumnType::kCategorical ? Variables::kMaxCategories : 256;
    const torch::Tensor column_cells =
        i < feature_count ? rows.x.select(1, i) : rows.context.select(1, i - feature_count);
    const auto cells = column_cells.accessor<double, 1>();
    std::unordered_set<double>& values = distinct_values_[columns[i]];
    for (int64_t row = 0; row < cells.size(0) && values.size() <= max_value_count; ++row) {
      if (!std::isnan(cells[row])) values.insert(cells[row]);
    }
  }
}

void SchemaInference::infer_subjects(const Selection& selected, const Dataset& rows) {
  if (rows.group.defined()) {
    subjects_ = at::where(rows.group.isnan(), -1 - torch::arange(rows.rows()), rows.group);
    return;
  }
  std::vector<int64_t> numeric_features;
  for (int64_t i = 0; i < rows.x.size(1); ++i) {
    if (selected.column_specs[i].type == ColumnType::kReal) numeric_features.push_back(i);
  }
  if (numeric_features.size() > 1)
    subjects_ = infer_groups(rows.x.index_select(1, torch::tensor(numeric_features)));
  if (subjects_.defined())
    notes_.push_back(
        fmt::format("values recur together, as if each subject had {:.3g} rows; --group names the subject",
                    count_rows_per_group(subjects_)));
}

void SchemaInference::build_schema(const Dataset& rows) {
  if (rows.rows() < 2) fail("training requires at least 2 rows, but {} has 1", source_);
  const Selection selected = make_selection();
  const auto append_rare_values = [&](int column, const torch::Tensor& cells) {
    const std::unordered_set<double>& values = distinct_values_[column];
    return values.empty() ? cells : at::cat({cells, to_tensor(std::vector(values.begin(), values.end()))});
  };
  const auto is_zero_or_one = [](const torch::Tensor& cells) {
    return ((cells == 0) | (cells == 1) | cells.isnan()).all().item<bool>();
  };
  if (is_pixel_table_) add_pixel_columns(source_, names_, selected, rows.x, recipe, schema);
  if (!is_pixel_table_) infer_subjects(selected, rows);
  // If all values are 0 or 1, every column is Bernoulli, including constant columns.
  const bool is_binary_table =
      !is_pixel_table_ && supports_bernoulli() && is_zero_or_one(rows.x) &&
      std::ranges::all_of(selected.features, [&](int column) {
        return is_zero_or_one(append_rare_values(column, torch::zeros({1}, torch::kDouble)));
      });
  for (int64_t i = std::ssize(schema.features); i < rows.x.size(1); ++i) {
    const int column = selected.features[i];
    schema.features.push_back(make_feature(inferred_columns_.at(column),
                                           append_rare_values(column, rows.x.select(1, i)), is_binary_table));
    schema.features.back().has_missing_values = rows.x.select(1, i).isnan().any().item<bool>();
  }
  for (const int column : selected.context)
    schema.context.push_back(
        resolve_values(inferred_columns_.at(column),
                       append_rare_values(column, rows.context.select(1, std::ssize(schema.context)))));
}

void SchemaInference::add_relations(const Dataset& rows) {
  if (is_pixel_table_) return;
  const Selection selected = make_selection();
  torch::Tensor x = rows.x;
  for (const auto& [i, column] : std::views::enumerate(selected.features)) {
    if (!inferred_columns_.at(column).is_declared_real) continue;
    if (x.is_same(rows.x)) x = x.clone();
    x.select(1, i).fill_(std::nan(""));
  }
  schema.relations = infer_relations(schema, x, recipe.abilities, subjects_);
}

std::vector<std::string> SchemaInference::describe_columns() const {
  std::vector<std::string> lines;
  const auto append_line = [&](const std::string& name, const std::string& text) {
    lines.push_back(fmt::format("  {:<24} {}", name, text));
  };
  constexpr size_t kMaxListed = 40;
  for (const Column& column : schema.features | std::views::take(is_pixel_table_ ? 0 : kMaxListed))
    append_line(column.name, column.get_description());
  if (const Column& pixel = schema.features.front(); is_pixel_table_) {
    append_line(format_count(std::ssize(schema.features), "pixel"),
                pixel.type != ColumnType::kLevel
                    ? pixel.get_description()
                    : fmt::format("from 0 to {}, as Bernoulli probabilities; --set likelihood=gaussian "
                                  "models them as real values",
                                  pixel.values.back()));
  }
  if (!is_pixel_table_ && schema.features.size() > kMaxListed)
    append_line("...", fmt::format("{} more, which 'dgm info' lists", schema.features.size() - kMaxListed));
  for (const Column& column : schema.context | std::views::take(kMaxListed))
    append_line(column.name, "given, " + column.get_description());
  for (const auto& [column, reason] : exclusion_reasons_) append_line(names_[column], "excluded: " + reason);
  for (const Relation& relation : schema.relations)
    lines.push_back("keeping the relation " + relation.get_description(schema.features));
  lines.append_range(notes_);
  return lines;
}

std::vector<std::string> SchemaInference::describe_exclusions() const {
  std::vector<std::string> lines;
  for (const auto& [column, reason] : exclusion_reasons_) {
    if (!names_[column].starts_with("(index"))
      lines.push_back(fmt::format("excluded column '{}': {}", names_[column], reason));
  }
  return lines;
}

Selection SchemaInference::make_selection() const {
  Selection selected;
  for (int column = 0; column < std::ssize(roles_); ++column) {
    if (roles_[column].empty() || roles_[column] == "columns") selected.features.push_back(column);
    if (roles_[column] == "context") selected.context.push_back(column);
    if (roles_[column] == "weight") selected.weight = column;
  }
  if (selected.features.empty()) {
    const std::string detail = exclusion_reasons_.empty()
                                   ? ""
                                   : fmt::format(" ('{}' is {})", names_[exclusion_reasons_.begin()->first],
                                                 exclusion_reasons_.begin()->second);
    fail<UsageError>("no column of {} is left to model{}", source_, detail);
  }
  for (const int column : selected.get_all_columns()) {
    if (column != selected.weight)
      selected.column_specs.push_back(inferred_columns_.contains(column) ? inferred_columns_.at(column).column
                                                                         : Column());
  }
  selected.allows_missing_features = !is_pixel_table_ || recipe.abilities.missing;
  return selected;
}

void SchemaInference::exclude_column(int column, std::string reason) {
  roles_[column] = "drop";
  exclusion_reasons_[column] = std::move(reason);
}

void SchemaInference::switch_model(const std::string& model, const std::string& reason) {
  recipe = registry().recipe(model);
  notes_.push_back(fmt::format("{}, so the model is {}", reason, model));
}

void SchemaInference::infer_column_type(const Table& table, int column) {
  InferredColumn& inferred = inferred_columns_[column] =
      infer_column(table, column, inferred_columns_, options_->logger);
  const bool is_requested = inferred.is_declared || !roles_[column].empty() || options_->graph;
  if (!is_requested && inferred.exclusion_reason.empty() && inferred.column.labels.empty())
    detect_numeric_identifier(table, column, inferred);
  if (inferred.exclusion_reason.empty()) return;
  if (!roles_[column].empty())
    fail("{0}: column '{1}' is {2}; exclude it, or pass --type '{1}=categorical'", source_,
         inferred.column.name, inferred.exclusion_reason);
  exclude_column(column, inferred.exclusion_reason);
}

bool SchemaInference::exclude_empty_columns(const TableRows& rows) {
  if (options_->graph || !contains_nan(rows.data.x)) return false;
  const size_t previous_exclusion_count = exclusion_reasons_.size();
  for (const int64_t i : to_indices(rows.data.x.isnan().all(0).nonzero().squeeze(1))) {
    if (const int column = rows.selection.features[i]; roles_[column].empty())
      exclude_column(column, fmt::format("missing in {0} of {0} rows", rows.table.rows()));
  }
  return exclusion_reasons_.size() > previous_exclusion_count;
}

bool SchemaInference::supports_bernoulli() const {
  return recipe.abilities.categories && !recipe.abilities.gaussian && get_likelihood(recipe) != "gaussian";
}

Column SchemaInference::make_feature(const InferredColumn& inferred, const torch::Tensor& cells,
                                     bool is_binary_table) const {
  Column column = resolve_values(inferred, cells);
  const bool is_untyped_number =
      !inferred.is_declared && column.labels.empty() && column.clock == Clock::kNone;
  if (is_untyped_number && supports_bernoulli() && is_binary(cells))
    return Column::make_categorical(column.name, is_binary_table ? torch::arange(2) : drop_nans(cells));
  // Linear conditionals and Gaussian likelihoods model the original columns, so they get no point masses.
  const bool is_gaussian =
      get_likelihood(recipe) == "gaussian" ||
      (recipe.options.has("conditional") && recipe.options.choice("conditional") == "linear");
  if (inferred.is_declared_real) return column;
  // The rare values that follow the sample's rows get a key that no subject has.
  const torch::Tensor subjects =
      subjects_.defined() ? at::constant_pad_nd(subjects_, {0, cells.size(0) - subjects_.size(0)}, 0.5)
                          : subjects_;
  return refine_column(std::move(column), cells, is_gaussian ? Abilities() : recipe.abilities, subjects);
}

}  // namespace dgm::api
