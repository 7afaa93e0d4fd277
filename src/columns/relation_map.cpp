#include "columns/relation_map.h"

#include "columns/real_codec.h"
#include "core/checks.h"

namespace dgm {
namespace {

using torch::Tensor;

void check_relation(const Relation& relation, const Schema& schema, const std::vector<Column>& base) {
  for (const int64_t source : relation.sources) {
    check_between("a source of a relation", source, 0, std::ssize(base) - 1);
    if (source == relation.target || base[source].type == ColumnType::kConstant)
      fail<UsageError>("column '{}' is constant or derived, so it cannot be a source of a relation",
                       base[source].name);
  }
  const bool has_valid_sizes =
      relation.kind == Relation::Kind::kLinear
          ? !relation.sources.empty() && relation.coefficients.size() == relation.sources.size()
      : relation.sources.size() != 1
          ? false
          : relation.kind == Relation::Kind::kOrder ||
                (!relation.coefficients.empty() &&
                 relation.coefficients.size() == base[relation.sources[0]].values.size());
  if (!has_valid_sizes || !(relation.scale > 0))
    fail<UsageError>("the relation for column '{}' has invalid sources, coefficients or scale",
                     schema.features[relation.target].name);
}

}  // namespace

RelationMap::RelationMap(const Schema& schema) {
  const std::vector<Column> base = schema.get_base_features();
  const std::vector<Column>& columns = schema.features;
  is_derived_ = register_derived("is_derived", torch::zeros({std::ssize(columns)}, torch::kBool));
  for (const Relation& relation : schema.relations) {
    check_relation(relation, schema, base);
    const std::string name = std::to_string(rules_.size());
    Rule& rule = rules_.emplace_back(relation, columns[relation.target]);
    rule.target = register_derived(name + "_target", torch::tensor({relation.target}));
    rule.sources = register_derived(name + "_sources", torch::tensor(relation.sources));
    if (relation.derives_target()) is_derived_[relation.target] = true;
    if (relation.kind == Relation::Kind::kMapping) {
      add_mapping(rule, columns[relation.sources[0]], name);
      continue;
    }
    rule.coefficients =
        register_derived(name + "_coefficients",
                         to_tensor(relation.derives_target() ? relation.coefficients : std::vector{1.0}));
    bool is_decimal = true;
    for (const int64_t index : to_indices(at::cat({rule.target, rule.sources}))) {
      const auto [step, origin, unit] = scale_to_integers(columns[index].grid);
      is_decimal &= step >= 1 && step == std::round(step) && origin == std::round(origin);
      rule.unit = std::max(rule.unit, unit);
    }
    if (!is_decimal) rule.unit = 0;
  }
  const auto get_minimum = [](const Column& column) {
    return !column.values.empty()
               ? std::min(column.values.front(), column.is_ordinal() ? HUGE_VAL : column.support.low)
               : std::max(column.support.low, column.range.low);
  };
  min_values_ = register_derived(
      "min_values", to_tensor(std::vector(std::from_range, std::views::transform(columns, get_minimum))));
}

void RelationMap::add_mapping(Rule& rule, const Column& source, const std::string& name) {
  const auto add_table = [&](const std::string& suffix, const std::vector<double>& values) {
    return register_module(name + suffix,
                           std::make_shared<ValueTable>(std::vector{Column{.name = name, .values = values}}));
  };
  rule.categories = add_table("_categories", source.values);
  rule.results = add_table("_results", rule.relation.coefficients);
  std::vector<double> images = rule.relation.coefficients;
  std::vector<double> preimages = source.values;
  std::ranges::sort(std::views::zip(images, preimages));
  if (std::ranges::adjacent_find(images) != images.end()) return;
  rule.images = add_table("_images", images);
  rule.preimages = add_table("_preimages", preimages);
}

Tensor RelationMap::find_constrained_rows(const Tensor& observed) const {
  const Tensor is_free = solve_sources(observed).isnan();
  Tensor is_constrained = at::zeros_like(is_free.select(1, 0));
  for (const Rule& rule : rules_) {
    if (rule.relation.derives_target())
      is_constrained |=
          ~is_free.select(1, rule.relation.target) & is_free.index_select(1, rule.sources).any(1);
  }
  return is_constrained;
}

// A draw that misses an observed linear target is weighted by a narrow Gaussian kernel of its residual, and
// its last unknown source absorbs that residual. Any other violation is in effect rejected.
WeightedDraws RelationMap::condition(const Tensor& observed, const Tensor& draws) const {
  constexpr double kRelativeBandwidth = 0.05;
  const Tensor solved = solve_sources(observed);
  const Tensor is_free = solved.isnan();
  Tensor x = at::where(is_free, draws, solved);
  Tensor log_weight = at::zeros_like(x.slice(1, 0, 1));
  const auto assign_free = [&](const Tensor& columns, const Tensor& values) {
    x.index_copy_(1, columns,
                  at::where(is_free.index_select(1, columns), values, x.index_select(1, columns)));
  };
  for (const Rule& rule : rules_) {
    const Tensor target = x.index_select(1, rule.target);
    const Tensor value = compute_target(rule, x);
    const Tensor free_sources = is_free.index_select(1, rule.sources);
    const Tensor is_constrained = ~is_free.index_select(1, rule.target) & free_sources.any(1, true);
    if (rule.relation.kind == Relation::Kind::kLinear) {
      const Tensor residual = at::where(is_constrained, target - value, 0);
      log_weight -= (residual / (kRelativeBandwidth * rule.relation.scale)).square() / 2;
      const Tensor is_last = free_sources.cumsum(1) == free_sources.sum(1, true);
      assign_free(rule.sources, round_to_unit<Tensor>(rule, x.index_select(1, rule.sources) +
                                                                is_last * residual / rule.coefficients));
    } else {
      log_weight += kViolationPenalty * (is_constrained & is_broken(rule, x));
    }
    assign_free(rule.target, rule.relation.derives_target() ? value : at::maximum(value, target));
  }
  for (const Rule& rule : rules_ | std::views::reverse) {
    if (rule.relation.derives_target()) continue;
    const Tensor maximum = round_to_unit<Tensor>(rule, x.index_select(1, rule.target) - rule.relation.offset);
    assign_free(rule.sources, at::minimum(x.index_select(1, rule.sources), maximum));
  }
  return {x, (log_weight + kViolationPenalty * (is_free & (x < min_values_)).any(1, true)).squeeze(1)};
}

}  // namespace dgm
