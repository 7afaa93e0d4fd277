#include "dgm/columns/schema.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "columns/column_codec.h"
#include "core/checks.h"
#include "core/tensors.h"

namespace dgm {
namespace {

Column make_discrete_column(std::string name, std::vector<double> values,
                            std::vector<std::string> labels = {}) {
  const ColumnType type = values.size() == 1 ? ColumnType::kConstant : ColumnType::kCategorical;
  Column column{std::move(name), type, std::move(values), std::move(labels)};
  column.check();
  return column;
}

}  // namespace

std::string_view get_type_name(ColumnType type) { return kColumnKinds[std::to_underlying(type)].name; }

ColumnType parse_column_type(std::string_view name) {
  return parse_enum<ColumnType>(
      "column type", name, {std::from_range, std::views::transform(kColumnKinds, [](const ColumnKind& kind) {
                              return std::string(kind.name);
                            })});
}

std::vector<std::string> get_column_names(const std::vector<Column>& columns) {
  return {std::from_range, std::views::transform(columns, &Column::name)};
}

Column Column::make_real(std::string name, const torch::Tensor& cells) {
  const torch::Tensor observed = drop_nans(cells);
  if (observed.numel() == 0) fail("column '{}' has only missing values", name);
  const auto [min_value, max_value] = observed.aminmax();
  return min_value.equal(max_value) ? make_discrete_column(std::move(name), {min_value.item<double>()})
                                    : Column{std::move(name)};
}

Column Column::make_categorical(std::string name, const torch::Tensor& cells) {
  const torch::Tensor distinct = std::get<0>(at::_unique(cells.to(torch::kCPU, torch::kDouble)));
  const auto* first = distinct.const_data_ptr<double>();
  std::vector<double> values(first, first + distinct.numel());
  std::ranges::sort(values);
  return make_discrete_column(std::move(name), std::move(values));
}

Column Column::make_text(std::string name, std::vector<std::string> labels) {
  std::vector<double> values(labels.size());
  std::ranges::iota(values, 0);
  return make_discrete_column(std::move(name), std::move(values), std::move(labels));
}

std::string Column::format_category(size_t index) const {
  return labels.empty() ? format_value(values[index]) : labels[index];
}

std::string Column::format_value(double value) const {
  if (!labels.empty()) return value >= 0 ? labels.at(static_cast<size_t>(value)) : "";
  return format_time(value, clock, is_compact);
}

std::string Column::describe_type() const {
  constexpr size_t kMaxListedValues = 10;
  constexpr size_t kMaxListLength = 70;
  std::string value_list;
  for (size_t i = 0; i < values.size(); ++i) {
    if (i == kMaxListedValues || value_list.size() > kMaxListLength) {
      value_list += fmt::format(", ... ({} in all)", values.size());
      break;
    }
    const std::string text = format_category(i);
    value_list += (i == 0 ? "" : ", ") + (!text.contains(',') ? text : "\"" + text + "\"");
  }
  if (type != ColumnType::kReal && !is_ordinal())
    return fmt::format("{}: {}", get_type_name(type), value_list);

  const bool is_integer = grid.step >= 1 && std::fmod(grid.step, 1) == 0 && std::fmod(grid.origin, 1) == 0;
  std::string text(clock != Clock::kNone ? get_clock_name(clock) : is_integer ? "integer" : "real");
  if (is_bounded() && !is_calendar(clock)) {
    text += std::isinf(range.high)
                ? fmt::format(", from {} up", range.low)
                : fmt::format(", {}from {} to {}", range.periodic ? "periodic " : "", range.low, range.high);
  }
  if (grid.step > 0 && grid.step != 1)
    text += fmt::format(", in steps of {:g}{}", grid.step,
                        !is_calendar(clock)      ? ""
                        : clock == Clock::kMonth ? " months"
                        : clock == Clock::kDate  ? " days"
                                                 : " s");
  if (is_ordinal())
    return fmt::format("{}, with a probability for each value from {} to {}", text, format_category(0),
                       format_category(values.size() - 1));
  return values.empty() ? text : fmt::format("{}; often exactly {}", text, value_list);
}

std::string Column::get_description() const {
  std::string text = describe_type();
  // A bound between point masses and the other values is no bound of the column.
  if (std::isfinite(support.low) &&
      (grid.step == 0 || !std::ranges::contains(values, support.low - grid.step)))
    text += "; at least " + format_value(support.low);
  if (std::isfinite(support.high)) text += "; at most " + format_value(support.high);
  if (!weekly_cycle.empty()) text += "; with a weekly cycle";
  return has_missing_values ? text + "; sometimes missing" : text;
}

std::string Relation::get_description(const std::vector<Column>& columns) const {
  const std::string& name = columns[target].name;
  if (kind == Kind::kMapping) return fmt::format("{} is determined by {}", name, columns[sources[0]].name);
  if (kind == Kind::kOrder)
    return fmt::format("{} {} {}", name, offset > 0 ? ">" : ">=", columns[sources[0]].name);
  std::string text = offset != 0 ? fmt::format(" {:g}", offset) : "";
  for (const auto& [source, coefficient] : std::views::zip(sources, coefficients)) {
    text += coefficient < 0 ? " -" : text.empty() ? "" : " +";
    if (std::abs(coefficient) != 1) text += fmt::format(" {:g} *", std::abs(coefficient));
    text += " " + columns[source].name;
  }
  return name + " =" + text;
}

void Column::check() const {
  const bool has_valid_cycle =
      weekly_cycle.size() == (clock == Clock::kDate ? 7 : 7 * 24) && !is_bounded() &&
      std::ranges::all_of(weekly_cycle, [](double frequency) { return frequency > 0; });
  if (!(support.low < support.high) || !(limits.low < limits.high) ||
      !(weekly_cycle.empty() || has_valid_cycle))
    fail("column '{}' has an invalid support, limits or weekly_cycle", name);
  const int64_t count = std::ssize(values);
  if (count > Variables::kMaxCategories)
    fail("column '{}' has {} categories, and the limit is {}", name, count, Variables::kMaxCategories);
  const bool is_ascending =
      std::ranges::adjacent_find(values, [](double a, double b) { return !(a < b); }) == values.end();
  const bool has_valid_labels =
      labels.empty() || std::ranges::equal(values, std::views::iota(0, static_cast<int>(labels.size())));
  if (!get_kind(*this).has_valid_values(*this) || !is_ascending || !has_valid_labels)
    fail("column '{}': invalid or unsorted values {} for type '{}'", name, values, get_type_name(type));
  const bool is_one_sided = std::isinf(range.high) && range.high > 0 && !range.periodic;
  if (is_bounded() && !(std::isfinite(range.low) &&
                        (is_one_sided || (range.low < range.high && std::isfinite(range.high - range.low)))))
    fail<UsageError>("column '{}': the lower bound must be finite and below the upper bound, got [{}, {}]",
                     name, range.low, range.high);
  if (!(grid.step >= 0) || !std::isfinite(grid.step + grid.origin) ||
      (range.periodic && 2 * grid.step > range.high - range.low))
    fail<UsageError>("column '{}': step must be finite and in [0, period / 2], got {}", name, grid.step);
}

void Image::check(int64_t features) const {
  const bool is_valid_shape =
      std::min(height, width) > 0 && std::max(height, width) <= features && (channels == 1 || channels == 3);
  if (!is_valid_shape || size() != features || !(white_level > 0))
    fail<UsageError>(
        "invalid image shape {}x{}x{} with white level {}: expected {} values in 1 or 3 channels", height,
        width, channels, white_level, features);
}

std::vector<Column> Schema::get_base_features() const {
  std::vector<Column> base = features;
  for (const Relation& relation : relations) {
    check_between("the target of a relation", relation.target, 0, std::ssize(base) - 1);
    if (relation.derives_target())
      base[relation.target] = {base[relation.target].name, ColumnType::kConstant, {0}};
  }
  return base;
}

std::vector<Column> Schema::columns() const {
  std::vector<Column> result = features;
  result.append_range(context);
  return result;
}

}  // namespace dgm
