#pragma once

#include "columns/value_table.h"
#include "dgm/core/model.h"
#include "ir/formulas/columns.h"

namespace dgm {

/// Enforces and scores the relations of a Schema. N is a float64 matrix [rows, feature columns], or an
/// ir::Value.
class RelationMap : public Module {
 public:
  /// Throws UsageError if the relations of `schema` are inconsistent with its columns.
  explicit RelationMap(const Schema& schema);

  /// Returns `cells` with 0 in the derived columns, and a penalty in the target of each broken relation.
  template <class N>
  BasicMapped<N> remove_derived(const N& cells) const {
    const N x = solve_sources(cells);
    N penalties = zeros_like(x);
    for (const Rule& rule : rules_) {
      const N previous = penalties.index_select(1, rule.target);
      penalties = penalties.index_copy(1, rule.target,
                                       previous.masked_fill(is_broken(rule, x.detach()), kViolationPenalty));
    }
    return {x.masked_fill(is_derived_, 0), penalties};
  }

  /// Returns `samples` with each violated order reflected, and with the derived columns computed.
  template <class N>
  N enforce(const N& samples) const {
    N x = samples;
    for (const Rule& rule : rules_) {
      const N value = compute_target(rule, x);
      x = x.index_copy(
          1, rule.target,
          rule.relation.derives_target() ? value : reflect(rule, value, x.index_select(1, rule.target)));
    }
    return x;
  }

  /// Returns `observed` with its NaNs taken from `draws` and adjusted so that the relations hold, and a
  /// log-weight for each row that falls with the size of that adjustment.
  WeightedDraws condition(const torch::Tensor& observed, const torch::Tensor& draws) const;

  /// Returns `observed`, with each NaN filled that the other cells determine.
  torch::Tensor fill_determined_cells(const torch::Tensor& observed) const {
    return condition(observed, observed).x;
  }

  /// Returns [rows]: whether a derived cell of `observed` is known, and constrains a source that is not.
  torch::Tensor find_constrained_rows(const torch::Tensor& observed) const;

 private:
  struct Rule {
    Relation relation;
    Column column;    // the target
    double unit = 0;  // the power of ten that makes the relation's values integers, or 0
    torch::Tensor target = {}, sources = {}, coefficients = {};
    std::shared_ptr<ValueTable> categories = {}, results = {};  // of a mapping
    std::shared_ptr<ValueTable> images = {}, preimages = {};    // of a one-to-one mapping, sorted by image
  };

  void add_mapping(Rule& rule, const Column& source, const std::string& name);

  /// Removes the floating-point error of sums of decimals.
  template <class N>
  static N round_to_unit(const Rule& rule, const N& x) {
    if (rule.unit == 0) return x;
    const N rounded = round(x.detach() * rule.unit) / rule.unit;
    return x.requires_grad() ? rounded + (x - x.detach()) : rounded;
  }

  /// Returns [rows, 1]: the value of a derived target or the minimum of an ordered one, or NaN if a source is
  /// NaN.
  template <class N>
  static N compute_target(const Rule& rule, const N& x) {
    const N sources = x.index_select(1, rule.sources);
    if (!rule.categories)
      return round_to_unit<N>(rule, (sources * rule.coefficients).sum(1, true) + rule.relation.offset);
    const N codes = rule.categories->match(sources.detach()).codes;
    return where(isnan(codes), codes, rule.results->get_values(codes));
  }

  /// Returns [rows, 1], which is false if a cell is NaN. The tolerance allows for cells that were rounded to
  /// float32.
  template <class N>
  static N is_broken(const Rule& rule, const N& x) {
    const N target = x.index_select(1, rule.target);
    const N deficit = compute_target(rule, x) - target;
    N magnitude = abs(target);
    if (!rule.categories)
      magnitude = magnitude + abs(x.index_select(1, rule.sources) * rule.coefficients).sum(1, true);
    const N tolerance = (magnitude * 1e-7).clamp_max(rule.unit > 0 ? 0.25 / rule.unit : HUGE_VAL);
    return (rule.relation.derives_target() ? abs(deficit) : deficit) > tolerance;
  }

  template <class N>
  static N reflect(const Rule& rule, const N& minimum, const N& target) {
    const N reflected = round_to_unit<N>(rule, 2 * minimum - target - rule.column.grid.step);
    const N inside = reflected.clamp_max(rule.column.is_ordinal()
                                             ? rule.column.values.back()
                                             : std::min(rule.column.support.high, rule.column.range.high));
    return where(target < minimum, where(inside < minimum, minimum, inside), target);
  }

  /// Fills each NaN that is the only unknown of a linear relation or a one-to-one mapping.
  template <class N>
  N solve_sources(const N& cells) const {
    N x = cells;
    for (const Rule& rule : rules_) {
      if (rule.images) {
        const auto [codes, is_image] = rule.images->match(x.index_select(1, rule.target).detach());
        const N source = x.index_select(1, rule.sources);
        x = x.index_copy(1, rule.sources,
                         where(isnan(source) & is_image, rule.preimages->get_values(codes), source));
      }
      if (rule.relation.kind != Relation::Kind::kLinear) continue;
      const N sources = x.index_select(1, rule.sources);
      const N rest = x.index_select(1, rule.target) - rule.relation.offset -
                     (sources * rule.coefficients).nansum(1, true);
      const N is_solvable = isnan(sources) & (isnan(sources).sum(1, true) == 1);
      x = x.index_copy(
          1, rule.sources,
          where(is_solvable, round_to_unit<N>(rule, rest.detach() / rule.coefficients), sources));
    }
    return x;
  }

  std::vector<Rule> rules_;
  torch::Tensor is_derived_, min_values_;  // [feature columns]
};

}  // namespace dgm
