#include "export/c/formula_programs.h"

#include <numbers>

#include "ir/builder.h"

namespace dgm::c_export {
namespace symbolic {
namespace {

using Real = ir::Value;
using Lanes = ir::Value;
using Mask = ir::Value;

Lanes load(const Real* from) { return *from; }
void store(const Lanes& x, Real* to) { *to = x; }
Lanes relu(const Lanes& x) { return where(x < 0, 0, x); }
Lanes stop_gradient(const Lanes& x) { return x; }
/// Always false, since a Program has no early exit.
bool is_all_true(const Mask& /*mask*/) { return false; }

#include "backends/lanes/all-inl.h"

std::vector<Real> split_elements(const Lanes& x) {
  std::vector<Real> elements;
  for (int64_t i = 0; i < x.size(); ++i) elements.push_back(x[i]);
  return elements;
}

template <class Formula>
BasicMapped<Lanes> map_feature(const Formula& map, Direction direction, const Lanes& x, const Lanes& raw) {
  std::vector<Real> parameters = split_elements(raw);
  return direction == Direction::kForward ? map_lanes<Direction::kForward>(map, {parameters.data(), 1}, x)
                                          : map_lanes<Direction::kInverse>(map, {parameters.data(), 1}, x);
}

template <class Formula>
Lanes map_point(const Formula& stack, Direction direction, const Lanes& x, const Lanes& raw) {
  std::vector<Real> point = split_elements(x);
  std::vector<Real> parameters = split_elements(raw);
  const VectorMap<Formula> map{stack, {point.data(), 1}, {parameters.data(), 1}, static_cast<int>(x.size())};
  const Lanes log_det = direction == Direction::kForward ? map.template apply<Direction::kForward>()
                                                         : map.template apply<Direction::kInverse>();
  point.push_back(log_det);
  return ir::concat(point);
}

template <class Formula>
Lanes score_feature(const Formula& score, const Lanes& x, const Lanes& raw) {
  std::vector<Real> parameters = split_elements(raw);
  return map_lanes<Direction::kForward>(score, {parameters.data(), 1}, x).value;
}

Lanes score_feature(scores::Mixture score, const Lanes& x, const Lanes& raw) {
  const int64_t count = score.components;
  const Lanes logits = raw.slice(1, 0, count);
  return (logits + compute_component_log_prob(x, raw.slice(1, count, 2 * count), raw.slice(1, 2 * count)))
             .logsumexp(1) -
         logits.logsumexp(1);
}

Lanes score_feature(scores::Categorical score, const Lanes& x, const Lanes& raw) {
  return where(round(x).clamp(0, score.categories - 1) == x, take(raw, x), x * 0 - HUGE_VAL) -
         raw.logsumexp(1);
}

}  // namespace
}  // namespace symbolic

Program record_map(const Map& map, Direction direction) {
  const auto record = [&](const auto& formula) {
    return ir::build_program(1, formula.parameters(), [&](const ir::Value& x, const ir::Value& raw) {
      const auto [y, log_det] = symbolic::map_feature(formula, direction, x, raw);
      return concat_columns(y, log_det);
    });
  };
  return std::visit(record, map);
}

Program record_vector_map(const Stack& stack, Direction direction, int features) {
  const auto record = [&](const auto& formula) {
    return ir::build_program(features, formula.kSignature.parameters(features),
                             [&](const ir::Value& x, const ir::Value& raw) {
                               return symbolic::map_point(formula, direction, x, raw);
                             });
  };
  return std::visit(record, stack);
}

Program record_score(const Score& score) {
  return ir::build_program(1, count_score_parameters(score), [&](const ir::Value& x, const ir::Value& raw) {
    return std::visit([&](const auto& formula) { return symbolic::score_feature(formula, x, raw); }, score);
  });
}

Program record_activation(Activation activation) {
  return ir::build_program(1, 0, [&](const ir::Value& x, const ir::Value& /*context*/) {
    return symbolic::activate(activation, x);
  });
}

}  // namespace dgm::c_export
