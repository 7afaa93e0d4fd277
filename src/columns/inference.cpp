#include "dgm/columns/inference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "columns/real_codec.h"
#include "columns/soft_bounds.h"
#include "core/tensors.h"

namespace dgm {
namespace {

/// The minimum row count from which a grid, category or point mass is inferred.
constexpr int64_t kMinRowCount = 10;
/// The fraction of rows that must lie on a grid. Real tables have a few averaged or corrected cells.
constexpr double kMinOnGridFraction = 0.9;

constexpr size_t kMaxDiscreteValues = 32;

struct ValueCount {
  double value;
  int64_t count;
};

/// The count of each distinct value, in ascending order of value.
using Histogram = std::vector<ValueCount>;

Histogram count_values(std::vector<double> values) {
  std::ranges::sort(values);
  Histogram histogram;
  for (const double value : values) {
    if (histogram.empty() || histogram.back().value != value) histogram.push_back({value, 0});
    ++histogram.back().count;
  }
  return histogram;
}

template <class Predicate>
double count_rows_if(const Histogram& histogram, const Predicate& predicate) {
  int64_t rows = 0;
  for (const ValueCount& bin : histogram) rows += predicate(bin) ? bin.count : 0;
  return static_cast<double>(rows);
}

double count_rows(const Histogram& histogram) {
  return count_rows_if(histogram, [](const ValueCount& /*bin*/) { return true; });
}

bool is_on_grid(const Grid& grid, double value) {
  return grid.step == 0 || std::abs(std::remainder(value - grid.origin, grid.step)) < grid.step / 100;
}

double compute_grid_fraction(const Grid& grid, const Histogram& histogram) {
  return count_rows_if(histogram, [&](const ValueCount& bin) { return is_on_grid(grid, bin.value); }) /
         count_rows(histogram);
}

/// Returns the grid whose step is the largest power of ten that fits, times the GCD of the value differences.
Grid infer_decimal_grid(const Histogram& histogram) {
  const bool is_float32 = std::ranges::all_of(
      histogram, [](const ValueCount& bin) { return bin.value == static_cast<float>(bin.value); });
  const double rows = count_rows(histogram);
  const int max_exponent =
      static_cast<int>(std::floor(std::log10(histogram.back().value - histogram.front().value)));
  for (int exponent = std::min(max_exponent, 15); exponent >= std::max(max_exponent - 14, -22); --exponent) {
    const double power = std::pow(10.0, std::abs(exponent));
    const auto to_ticks = [&](double value) { return exponent < 0 ? value * power : value / power; };
    const auto to_value = [&](double ticks) { return exponent < 0 ? ticks / power : ticks * power; };
    const auto is_integral = [&](const ValueCount& bin) {
      const double ticks = to_ticks(bin.value);
      const double tolerance = std::abs(ticks) * (is_float32 && exponent < 0 ? 1.2e-7 : 1e-15);
      return tolerance < 0.01 && std::abs(ticks - std::round(ticks)) <= tolerance;
    };
    if (count_rows_if(histogram, is_integral) < kMinOnGridFraction * rows) continue;

    const int64_t first = std::llround(to_ticks(std::ranges::find_if(histogram, is_integral)->value));
    int64_t multiple = 0;
    for (const ValueCount& bin : histogram | std::views::filter(is_integral))
      multiple = std::gcd(multiple, std::llround(to_ticks(bin.value)) - first);
    if (multiple == 0) continue;  // a single value does not define a grid
    if (rows < 2 * kMinRowCount) multiple = 1;
    return {to_value(static_cast<double>(multiple)),
            to_value(static_cast<double>((first % multiple + multiple) % multiple))};
  }
  return {};
}

/// Returns a grid from the typical spacing of repeated values, for data that was rounded and then rescaled.
Grid infer_scaled_grid(const Histogram& histogram) {
  std::vector<double> spacings;
  for (size_t i = 1; i < histogram.size(); ++i) {
    if (std::min(histogram[i - 1].count, histogram[i].count) > 1)
      spacings.push_back(histogram[i].value - histogram[i - 1].value);
  }
  if (spacings.size() < 4) return {};
  std::ranges::sort(spacings);
  // Averaging the spacings within 1% of the typical one cancels their rounding errors.
  const double typical_spacing = spacings[spacings.size() / 3];
  std::erase_if(spacings, [&](double spacing) { return std::abs(spacing / typical_spacing - 1) > 0.01; });
  return {std::reduce(spacings.begin(), spacings.end()) / static_cast<double>(spacings.size()),
          std::ranges::max(histogram, {}, &ValueCount::count).value};
}

Grid infer_grid(const Histogram& histogram) {
  if (histogram.size() < 2 || count_rows(histogram) < kMinRowCount ||
      !std::isfinite(histogram.back().value - histogram.front().value))
    return {};
  const Grid decimal = infer_decimal_grid(histogram);
  Grid scaled = infer_scaled_grid(histogram);
  if (decimal.step > 0 && std::abs(std::remainder(scaled.step, decimal.step)) < 1e-4 * decimal.step)
    scaled.step = std::round(scaled.step / decimal.step) * decimal.step;
  return scaled.step > 1.5 * decimal.step && compute_grid_fraction(scaled, histogram) >= kMinOnGridFraction
             ? scaled
             : decimal;
}

/// Returns whether bin `index` is at an end of `histogram`, and far more common than the grid points near it.
bool is_marker_or_cap(const Histogram& histogram, int64_t index, const Grid& grid) {
  constexpr int64_t kMaxMarkers = 3;
  constexpr double kRadius = 10.5;  // in steps
  if (grid.step == 0 || (index >= kMaxMarkers && index < std::ssize(histogram) - kMaxMarkers)) return false;
  return std::ranges::none_of(histogram, [&, center = histogram[index]](const ValueCount& bin) {
    return bin.value != center.value && std::abs(bin.value - center.value) < kRadius * grid.step &&
           4 * bin.count + kMinRowCount > center.count;
  });
}

/// Returns the first values of a count that is densest at its minimum. No smooth density fits that edge.
std::vector<double> find_leading_counts(const Histogram& histogram, const Grid& grid) {
  const auto min_count = std::max(kMinRowCount, static_cast<int64_t>(count_rows(histogram) / 200));
  const double first = histogram.front().value;
  std::vector<double> values;
  if (grid != Grid{1, 0} || (first != 0 && first != 1) ||
      100 * static_cast<double>(histogram.front().count) < 3 * count_rows(histogram) ||
      2 * histogram.front().count < std::ranges::max(histogram, {}, &ValueCount::count).count)
    return values;
  for (const ValueCount& bin :
       histogram | std::views::take(std::min(kMaxDiscreteValues, histogram.size() - 2))) {
    if (bin.count < min_count || bin.value != first + static_cast<double>(values.size())) break;
    values.push_back(bin.value);
  }
  return values;
}

/// Returns the observed `cells`, with one for each distinct pair of a value and a key of `groups`.
torch::Tensor deduplicate_in_groups(const torch::Tensor& cells, const torch::Tensor& groups) {
  if (!groups.defined()) return drop_nans(cells);
  std::set<std::pair<double, double>> pairs;
  const std::vector<double> keys = to_vector(groups);
  for (size_t row = 0; const double cell : to_vector(cells)) {
    if (!std::isnan(cell)) pairs.emplace(row < keys.size() ? keys[row] : -1, cell);
    ++row;
  }
  return to_tensor(std::vector(std::from_range, pairs | std::views::values));
}

/// Returns `column` with a category for each of its grid points from the smallest `observed` value to the
/// largest.
Column make_ordinal(Column column, const torch::Tensor& observed) {
  column.values = Column::make_categorical(column.name, observed).values;
  const auto [step, origin, unit] = scale_to_integers(column.grid);
  for (size_t i = 1; i < column.values.size(); ++i) {
    const double next =
        (origin + (std::round((column.values[i - 1] * unit - origin) / step) + 1) * step) / unit;
    if (next < column.values[i] - column.grid.step / 2)
      column.values.insert(column.values.begin() + static_cast<int64_t>(i), next);
  }
  column.type = ColumnType::kCategorical;
  return column;
}

/// Sets the limits of `column` from the `histogram` of its values other than point masses, and unless it has
/// a declared range also its support and weekly cycle.
void add_inferred_bounds(Column& column, const Histogram& histogram) {
  std::vector<double> sorted;
  for (const auto& [value, count] : histogram) sorted.insert(sorted.end(), count, value);
  if (histogram.size() < 2) return;
  column.limits = infer_limits(sorted);
  if (column.is_bounded()) return;
  column.support = infer_support(column, sorted);
  column.weekly_cycle = infer_weekly_cycle(column, sorted);
}

/// Returns the values whose counts exceed their neighbors' by more than rounding can explain.
std::vector<double> find_point_masses(Histogram histogram, const Grid& grid) {
  constexpr int64_t kWindowRadius = 60;     // spans several peaks of a coarser rounding
  constexpr size_t kMaxAdjacentMasses = 3;  // such as the sentinels -1, -2 and -3
  constexpr int64_t kMinCountRatio = 8;
  const auto min_count = std::max(kMinRowCount, static_cast<int64_t>(count_rows(histogram) / 100));
  std::erase_if(histogram,
                [&](const ValueCount& bin) { return bin.count < min_count && !is_on_grid(grid, bin.value); });
  std::vector<double> point_masses;
  for (int64_t i = 0; i < std::ssize(histogram); ++i) {
    if (histogram[i].count < min_count) continue;
    Histogram neighbors(histogram.begin() + std::max<int64_t>(0, i - kWindowRadius),
                        histogram.begin() + std::min(i + kWindowRadius + 1, std::ssize(histogram)));
    std::ranges::sort(neighbors, std::greater(), &ValueCount::count);
    if (histogram[i].count >=
            kMinCountRatio * neighbors[std::min(kMaxAdjacentMasses, neighbors.size() - 1)].count ||
        is_marker_or_cap(histogram, i, grid))
      point_masses.push_back(histogram[i].value);
  }
  return point_masses;
}

/// Returns whether bin `index` is significantly more common than the typical grid point near it.
bool is_heap(const Histogram& histogram, int64_t index, const Grid& grid) {
  constexpr int64_t kRadius = 5;  // in steps
  std::vector<int64_t> counts;
  const double value = histogram[index].value;
  const double reach = (kRadius + 0.5) * grid.step;
  for (auto bin = std::ranges::lower_bound(histogram, value - reach, {}, &ValueCount::value);
       bin != histogram.end() && bin->value < value + reach; ++bin) {
    if (is_on_grid(grid, bin->value)) counts.push_back(bin->count);
  }
  const auto count_steps = [&](double distance) {
    return std::llround(std::min<double>(distance / grid.step, kRadius));
  };
  counts.resize(std::max<size_t>(counts.size(), 1 + count_steps(value - histogram.front().value) +
                                                    count_steps(histogram.back().value - value)));
  std::ranges::sort(counts);
  const auto expected = static_cast<double>(counts[counts.size() / 2]);
  return static_cast<double>(histogram[index].count) > 2 * expected + 4 * std::sqrt(expected + 1);
}

/// Returns the heaps of a long column in ascending order: the values that people prefer, such as round
/// amounts. Where they lie close together it returns every frequent value, since no smooth density fits
/// between them.
std::vector<double> find_heaps(const Histogram& histogram, const Grid& grid, double row_count) {
  constexpr double kMinRows = 2000;  // fewer cannot show how each heap depends on other columns
  constexpr double kMinHeapedFraction = 0.01;
  constexpr double kMinFraction = 0.002;  // of the rows that are not yet in a heap
  constexpr size_t kMaxHeaps = 64;
  constexpr size_t kMaxDenseValues = 128;
  if (grid.step == 0 || row_count < kMinRows) return {};
  std::vector<int64_t> order(std::from_range, std::views::iota(int64_t{0}, std::ssize(histogram)));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return histogram[i].count; });
  std::vector<double> heaps, frequent_values;
  const double total = count_rows(histogram);
  double remaining = total;
  for (const int64_t i : order) {
    const auto& [value, count] = histogram[i];
    if (count < kMinRowCount) break;
    if (frequent_values.size() + 2 < histogram.size()) frequent_values.push_back(value);
    if (heaps.size() == kMaxHeaps || static_cast<double>(count) < kMinFraction * remaining ||
        !is_heap(histogram, i, grid))
      continue;
    heaps.push_back(value);
    remaining -= static_cast<double>(count);
  }
  if (total - remaining < kMinHeapedFraction * row_count) return {};
  if (histogram.size() <= kMaxDenseValues && heaps.size() > 2) heaps = frequent_values;
  std::ranges::sort(heaps);
  return heaps;
}

}  // namespace

Column refine_column(Column column, const torch::Tensor& cells, const Abilities& abilities,
                     const torch::Tensor& groups) {
  constexpr int64_t kSampleRows = 100'000;
  column.has_missing_values = cells.isnan().any().item<bool>();
  if (column.type != ColumnType::kReal) return column;
  torch::Tensor observed = deduplicate_in_groups(cells, groups);
  if (column.range.periodic)
    observed = Bounds({column})
                   .apply(&column_formulas::Interval<torch::Tensor>::wrap,
                          observed.to(torch::kCPU, torch::kDouble).unsqueeze(1))
                   .squeeze(1);
  Histogram histogram = count_values(to_vector(subsample_rows(observed, kSampleRows)));
  const Grid declared = column.grid;
  const auto select_grid = [&] { return declared.step > 0 ? declared : infer_grid(histogram); };
  column.grid = select_grid();
  if (!abilities.categories) {
    add_inferred_bounds(column, histogram);
    return column;
  }

  const auto distinct_count = static_cast<double>(histogram.size());
  const bool is_discrete =
      histogram.size() <= kMaxDiscreteValues && count_rows(histogram) >= kMinRowCount * distinct_count;
  const bool is_ordinal =
      distinct_count > 2 && column.grid.step > 0 && compute_grid_fraction(column.grid, histogram) == 1 &&
      histogram.back().value - histogram.front().value < 4 * distinct_count * column.grid.step;
  // The sample may lack rare values, so all cells must be in its range.
  const auto is_near = [&] {
    return (observed.max() - observed.min()).item<double>() < 8 * distinct_count * column.grid.step;
  };
  if (is_discrete && is_ordinal && !column.is_bounded() && is_near())
    return make_ordinal(std::move(column), observed);
  if (is_discrete && is_ordinal && column.is_bounded()) return column;
  const bool has_few_singletons = count_rows_if(histogram, [](const ValueCount& bin) {
                                    return bin.count == 1;
                                  }) <= count_rows(histogram) / 1000;
  if (is_discrete && (has_few_singletons || distinct_count <= 2) && declared.step == 0 &&
      !column.is_bounded()) {
    Column categorical_column = Column::make_categorical(column.name, observed);
    categorical_column.clock = column.clock;
    categorical_column.is_compact = column.is_compact;
    categorical_column.has_missing_values = column.has_missing_values;
    return categorical_column;
  }

  const double row_count = count_rows(histogram);
  const auto remove_point_masses = [&](const std::vector<double>& values) {
    if (values.empty() || histogram.size() < values.size() + 2) return false;
    std::erase_if(histogram,
                  [&](const ValueCount& bin) { return std::ranges::binary_search(values, bin.value); });
    column.values.append_range(values);
    std::ranges::sort(column.values);
    return true;
  };
  if (remove_point_masses(find_point_masses(histogram, column.grid))) column.grid = select_grid();
  const std::vector<double> leading = column.is_bounded() || histogram.size() < 3
                                          ? std::vector<double>()
                                          : find_leading_counts(histogram, column.grid);
  const bool has_leading_counts = remove_point_masses(leading);
  add_inferred_bounds(column, histogram);
  if (has_leading_counts) column.support.low = leading.back() + 1;
  if (!abilities.gaussian) remove_point_masses(find_heaps(histogram, column.grid, row_count));
  return column;
}

std::vector<Column> infer_columns(const std::vector<std::string>& names, const torch::Tensor& rows,
                                  const Abilities& abilities) {
  const torch::Tensor groups = infer_groups(rows);
  std::vector<Column> columns;
  for (const std::string& name : names) {
    const torch::Tensor cells = rows.select(1, std::ssize(columns));
    columns.push_back(refine_column(Column::make_real(name, cells), cells, abilities, groups));
  }
  return columns;
}

}  // namespace dgm
