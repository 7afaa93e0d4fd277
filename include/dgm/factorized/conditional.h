#pragma once

#include <torch/types.h>

#include <cstdint>

#include "dgm/core/variables.h"
#include "dgm/ir/scores.h"

namespace dgm {
namespace ir {
class Value;
}

/// A parametric density of one feature, whose parameters a network computes from the feature's parents.
/// Methods are batched: parameters `raw` are [nodes, parameter_count(), rows], and values `x` [nodes, rows].
struct Conditional {
  enum class Kind : std::uint8_t { kLinear, kGaussian, kMixture, kSpline, kBernoulli, kCategorical };

  Kind kind;
  int64_t size = 0;  ///< The number of components, bins or categories.

  /// A Gaussian whose mean is linear in the parents, and whose variance is fixed.
  static Conditional linear() { return {Kind::kLinear}; }

  /// A Gaussian whose log-scale is softly bounded.
  static Conditional gaussian() { return {Kind::kGaussian}; }

  /// A mixture of Gaussians, as in RNADE (Uria, Murray and Larochelle 2013).
  static Conditional mixture(int64_t components);

  /// A normal density transformed by a spline with `bins` bins, then by an affine map.
  static Conditional spline(int64_t bins);

  /// Bernoulli for two categories, and softmax for more.
  static Conditional categorical(int64_t categories);

  /// Returns the categorical conditional of `feature`, or `real` if the feature is real.
  static Conditional get_for_feature(const Variables& variables, int64_t feature, const Conditional& real);

  bool is_discrete() const { return kind == Kind::kBernoulli || kind == Kind::kCategorical; }
  /// Returns the log-density formula, which also defines the parameter order.
  Score get_score() const;
  int parameter_count() const { return count_score_parameters(get_score()); }

  /// Returns initial parameters [parameter_count()] for standardized values.
  torch::Tensor make_initial_values() const;

  /// Returns the logits [parameter_count()] of the smoothed category frequencies in `x` [rows].
  torch::Tensor estimate_logits(const torch::Tensor& x) const;

  /// Samples values from standard normal `noise` [2, nodes, rows]. Only a mixture reads `noise[1]`.
  torch::Tensor draw_values(const torch::Tensor& raw, const torch::Tensor& noise) const;
  /// Inverts `draw_values` of a real conditional other than a mixture, and returns `noise[0]`.
  torch::Tensor recover_noise(const torch::Tensor& raw, const torch::Tensor& x) const;
  /// Lowers `draw_values` for one row. `raw` concatenates the parameters of each entry of `noise`. A mixture
  /// or spline takes one feature per call, and a mixture selects its component by `component_noise`.
  ir::Value lower_draw(const ir::Value& raw, const ir::Value& noise, const ir::Value& component_noise) const;

  /// Returns the log-probabilities [..., size] of a categorical conditional with `raw` [...,
  /// parameter_count()].
  torch::Tensor compute_category_log_probs(const torch::Tensor& raw) const;

  /// Returns the nodes and the weights [rows, nodes] of a quadrature rule for a mixture or a categorical
  /// conditional with parameters `raw` [rows, parameter_count()]. The nodes of the latter are its categories.
  std::pair<torch::Tensor, torch::Tensor> compute_quadrature(const torch::Tensor& raw) const;

  /// Encodes `x` as [nodes, input_count(), rows]: a category is one-hot, without the first indicator.
  torch::Tensor to_inputs(const torch::Tensor& x) const;
  int64_t input_count() const { return is_discrete() ? size - 1 : 1; }

  auto operator<=>(const Conditional&) const = default;
};

}  // namespace dgm
