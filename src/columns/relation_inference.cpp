// Finds the exact relations between a table's columns.

#include <numeric>

#include "core/tensors.h"
#include "core/text.h"
#include "dgm/columns/inference.h"

namespace dgm {
namespace {

using torch::Tensor;

class RelationSearch {
 public:
  RelationSearch(const Schema& schema, const Tensor& x, double rows_per_subject, bool follows_graph)
      : schema_(&schema),
        follows_graph_(follows_graph),
        cells_(subsample_rows(x, kSampleRows).to(torch::kCPU, torch::kDouble).t().contiguous()),
        roles_(schema.features.size(), Role::kFree),
        // Less than one in a million searches adopts a chance relation. A subject's rows count as one.
        min_evidence_((14 + 2 * std::log(schema.features.size())) * rows_per_subject) {}

  std::vector<Relation> run() {
    const int64_t count = cells_.size(0);
    // A source with more categories goes first, so that a chain of mappings shares the finest source.
    std::vector<int64_t> sources(std::from_range, std::views::iota(int64_t{0}, count));
    std::ranges::stable_sort(sources, std::greater(), [&](int64_t i) { return get_column(i).values.size(); });
    for (const int64_t source : sources) {
      for (int64_t target = 0; get_column(source).type == ColumnType::kCategorical && target < count;
           ++target)
        try_mapping(source, target);
    }
    find_linear_relations();
    std::vector<Relation> all = find_orders();
    all.append_range(derived_);
    return all;
  }

 private:
  static constexpr int64_t kSampleRows = 100'000;
  enum class Role : std::uint8_t { kFree, kSource, kDerived };

  const Column& get_column(int64_t index) const { return schema_->features[index]; }

  std::span<const double> get_cells(int64_t index) const {
    return {cells_.const_data_ptr<double>() + index * cells_.size(1), static_cast<size_t>(cells_.size(1))};
  }

  bool is_numeric(int64_t index) const {
    const Column& column = get_column(index);
    return roles_[index] != Role::kDerived && !column.range.periodic &&
           (column.type == ColumnType::kReal || column.is_ordinal());
  }

  /// In a Bayesian network the sources must be parents of the target, and a derived target can have no
  /// children.
  bool is_allowed(const Relation& relation) const {
    const auto is_parent = [&](int64_t source) {
      return std::ranges::contains(schema_->graph, Edge{source, relation.target});
    };
    return !follows_graph_ || (std::ranges::all_of(relation.sources, is_parent) &&
                               !(relation.derives_target() &&
                                 std::ranges::contains(schema_->graph, relation.target, &Edge::parent)));
  }

  void add_derived(Relation relation) {
    if (roles_[relation.target] != Role::kFree || !is_allowed(relation)) return;
    for (const int64_t source : relation.sources) roles_[source] = Role::kSource;
    roles_[relation.target] = Role::kDerived;
    derived_.push_back(std::move(relation));
  }

  // The evidence is the negative log-probability that each row would repeat its category's value by chance.
  void try_mapping(int64_t source, int64_t target) {
    if (source == target || roles_[source] == Role::kDerived || roles_[target] != Role::kFree ||
        get_column(target).type == ColumnType::kConstant)
      return;
    const std::vector<double>& categories = get_column(source).values;
    std::vector<double> results(categories.size(), std::nan(""));
    std::vector<int64_t> counts(categories.size());
    for (const auto& [from, to] : std::views::zip(get_cells(source), get_cells(target))) {
      const auto code = std::ranges::lower_bound(categories, from) - categories.begin();
      if (std::isnan(from + to) || code == std::ssize(categories)) continue;
      if (counts[code]++ > 0 && results[code] != to) return;
      results[code] = to;
    }
    if (std::ranges::contains(counts, 0)) return;
    std::map<double, double> totals;
    for (const auto& [result, count] : std::views::zip(results, counts))
      totals[result] += static_cast<double>(count);
    const auto row_count = static_cast<double>(std::reduce(counts.begin(), counts.end()));
    double evidence = 0;
    for (const auto& [result, count] : std::views::zip(results, counts))
      evidence += static_cast<double>(count - 1) * std::log(row_count / totals[result]);
    if (evidence > min_evidence_)
      add_derived({Relation::Kind::kMapping, target, {source}, std::move(results)});
  }

  /// Returns the numeric columns, without the sparsest if that is needed to leave enough complete rows.
  std::vector<int64_t> select_dense_columns() const {
    constexpr int64_t kSpareRows = 10;
    std::vector<int64_t> indices(std::from_range,
                                 std::views::iota(int64_t{0}, cells_.size(0)) |
                                     std::views::filter([&](int64_t i) { return is_numeric(i); }));
    const std::vector<int64_t> missing_counts = to_indices(cells_.isnan().sum(1));
    std::ranges::stable_sort(indices, {}, [&](int64_t i) { return missing_counts[i]; });
    Tensor is_complete = torch::ones({cells_.size(1)}, torch::kBool);
    for (size_t count = 0; count < indices.size(); ++count) {
      is_complete &= ~cells_[indices[count]].isnan();
      if (is_complete.sum().item<int64_t>() < static_cast<int64_t>(count) + kSpareRows) indices.resize(count);
    }
    std::ranges::sort(indices);
    return indices;
  }

  // Eliminates the columns in order from their correlation matrix. A zero pivot is a linear dependence.
  void find_linear_relations() {
    const std::vector<int64_t> indices = select_dense_columns();
    if (indices.size() < 2) return;
    const Tensor dense = cells_.index_select(0, torch::tensor(indices));
    const Tensor x = subsample_rows(dense.t().index({~dense.isnan().any(0)})).t();
    const Tensor scale = x.std(1).clamp_min(1e-300);
    const Tensor z = (x - x.mean(1, true)) / scale.unsqueeze(1);
    const Tensor residual_products = z.mm(z.t()) / (x.size(1) - 1);
    const Tensor combinations = torch::eye(std::ssize(indices), torch::kDouble);
    for (int64_t j = 0; j < std::ssize(indices); ++j) {
      if (const auto pivot = residual_products[j][j].item<double>(); pivot > 1e-12) {
        const Tensor factors = residual_products[j].slice(0, j + 1) / pivot;
        combinations.slice(0, j + 1).addr_(factors, combinations[j].clone(), 1, -1);
        residual_products.slice(0, j + 1).addr_(factors, residual_products[j].clone(), 1, -1);
        continue;
      }
      const Tensor terms = (combinations[j].abs() > 1e-6).nonzero().squeeze(1);
      try_linear(to_indices(torch::tensor(indices).take(terms)),
                 (combinations[j] / scale * scale[j]).take(terms));
    }
  }

  /// Tries the relation Σ weights × columns = constant: a sum of columns, or an affine function of one.
  void try_linear(const std::vector<int64_t>& indices, const Tensor& weights) {
    if (indices.size() < 2) return;
    const bool is_sum = ((weights.abs() - 1).abs() < 1e-4).all().item<bool>();
    if (!is_sum && indices.size() > 2) return;
    // A total is derived from its parts, so that it inherits their bounds.
    const bool has_one_negative = indices.size() > 2 && (weights < 0).sum().item<int64_t>() == 1 &&
                                  (weights > 0).sum().item<int64_t>() > 1;
    const int64_t position = has_one_negative ? weights.argmin().item<int64_t>() : std::ssize(indices) - 1;
    Relation relation{Relation::Kind::kLinear, indices[position], indices,
                      to_vector(-(is_sum ? weights.round() : weights) / weights[position].round())};
    relation.sources.erase(relation.sources.begin() + position);
    relation.coefficients.erase(relation.coefficients.begin() + position);
    if (!is_sum) relation.coefficients[0] = round_to_digits(relation.coefficients[0], 11);

    const Tensor terms = cells_.index_select(0, torch::tensor(relation.sources)) *
                         to_tensor(relation.coefficients).unsqueeze(1);
    const Tensor target = cells_[relation.target];
    const Tensor offsets = target - terms.sum(0);
    const auto tolerance = 1e-9 * drop_nans(target.abs() + terms.abs().sum(0)).mean().item<double>();
    const auto offset = offsets.nanmedian().item<double>();
    relation.offset = std::abs(offset) > tolerance ? round_to_digits(offset, 11) : 0;
    relation.scale = round_to_digits(drop_nans(target).std().item<double>(), 1);
    // Parts of a constant total would lose their bounds. A near-constant column depends on others by chance.
    const Tensor checked = target.index({~offsets.isnan()});
    const auto informative_rows = (checked != checked.median()).sum().item<int64_t>();
    if (((offsets - relation.offset).abs() > 10 * tolerance).any().item<bool>() ||
        (indices.size() > 2 && relation.offset != 0) ||
        2 * static_cast<double>(informative_rows - std::ssize(indices)) < min_evidence_)
      return;
    add_derived(std::move(relation));
  }

  static double round_to_digits(double value, int digits) {
    return *parse_number<double>(fmt::format("{:.{}g}", value, digits));
  }

  // The evidence is the negative log-probability that no row would break the order if the columns were
  // independent.
  std::optional<Relation> try_order(int64_t lower, int64_t upper) const {
    const Column& column = get_column(upper);
    if (lower == upper || column.clock != get_column(lower).clock ||
        column.grid.step != get_column(lower).grid.step)
      return std::nullopt;
    double min_difference = HUGE_VAL;
    for (const auto& [low, high] : std::views::zip(get_cells(lower), get_cells(upper))) {
      if (high < low) return std::nullopt;
      min_difference = std::fmin(min_difference, high - low);
    }
    const Tensor is_observed = ~(cells_[lower] + cells_[upper]).isnan();
    const Tensor lows = cells_[lower].index({is_observed});
    const Tensor highs = std::get<0>(cells_[upper].index({is_observed}).sort());
    const auto compute_evidence = [&](bool is_strict) {
      const Tensor violations = at::searchsorted(highs, lows, false, is_strict).to(torch::kDouble);
      return -(-violations / highs.size(0)).log1p().sum().item<double>();
    };
    const double evidence = compute_evidence(false);
    const bool is_strict = min_difference > 0 && compute_evidence(true) - evidence > 5;
    const Relation relation{Relation::Kind::kOrder, upper, {lower}, {}, is_strict ? column.grid.step : 0};
    return evidence > min_evidence_ && is_allowed(relation) ? std::optional(relation) : std::nullopt;
  }

  /// Returns the orders that no others imply, in ascending order of their targets' means.
  std::vector<Relation> find_orders() const {
    const int64_t count = cells_.size(0);
    std::vector<std::map<int64_t, Relation>> below(count);
    for (int64_t upper = 0; upper < count; ++upper) {
      for (int64_t lower = 0; is_numeric(upper) && lower < count; ++lower) {
        if (!is_numeric(lower) || below[lower].contains(upper)) continue;
        if (auto relation = try_order(lower, upper)) below[upper].emplace(lower, *std::move(relation));
      }
    }
    std::vector<Relation> orders;
    for (const auto& relations : below) {
      for (const auto& [lower, relation] : relations) {
        const auto implies_order = [&](int64_t middle) { return below[middle].contains(lower); };
        if (std::ranges::none_of(relations | std::views::keys, implies_order)) orders.push_back(relation);
      }
    }
    std::ranges::stable_sort(
        orders, {}, [&](const Relation& order) { return cells_[order.target].nanmean().item<double>(); });
    return orders;
  }

  const Schema* schema_;
  bool follows_graph_;
  Tensor cells_;  // [columns, rows]
  std::vector<Role> roles_;
  double min_evidence_;  // in nats
  std::vector<Relation> derived_;
};

}  // namespace

std::vector<Relation> infer_relations(const Schema& schema, const Tensor& x, const Abilities& abilities,
                                      const Tensor& groups) {
  constexpr size_t kMaxColumns = 1000;
  if (schema.image || schema.features.size() > kMaxColumns ||
      schema.features.front().type == ColumnType::kLevel)
    return {};
  return RelationSearch(schema, x, count_rows_per_group(groups), abilities.graph).run();
}

}  // namespace dgm
