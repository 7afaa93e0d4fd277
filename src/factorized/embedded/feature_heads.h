#pragma once

#include "dgm/core/module.h"
#include "dgm/factorized/conditional.h"
#include "dgm/ir/layer_sequence.h"
#include "factorized/embedded/quantile_warp.h"

namespace dgm {

/// The conditional densities of an EmbeddedModel: a softmax or a Gaussian mixture for each feature. Their
/// parameters are gain × network output + offset.
///
/// A mixture component may be anchored to another real feature, which it often equals or nearly equals. Its
/// mean is then relative to that feature's value, and it has no weight where that value is unknown. A network
/// cannot learn to copy a value as precisely.
class FeatureHeads : public Module {
 public:
  /// With `is_causal`, a feature is anchored only to earlier features. `warp` maps the features to the
  /// normal scores that these densities describe, and must outlive this object.
  FeatureHeads(const Variables& variables, int64_t components, bool is_causal, const QuantileWarp& warp);

  const Conditional& get_conditional(int64_t feature) const { return conditionals_[feature]; }
  /// Returns the index of the first parameter of `feature`, or the parameter count for `features`.
  int64_t get_first_parameter(int64_t feature) const { return first_parameters_[feature]; }

  /// Returns initial network outputs [parameters] for standardized features.
  torch::Tensor make_initial_outputs() const;
  /// Selects the anchors by the `tie_rates` [features, features], and returns initial network outputs that
  /// fit the categories of `x` [rows, features].
  torch::Tensor fit_marginals(const torch::Tensor& x, const torch::Tensor& tie_rates);

  const torch::Tensor& gains() const { return gains_; }

  /// Returns the offsets [rows, parameters or 1] of the features [`first`, `end`), given the `known` values
  /// [rows, features], which are NaN where unknown.
  torch::Tensor compute_offsets(const torch::Tensor& known, int64_t first, int64_t end) const;
  ir::Value lower_offsets(const ir::Value& known, int64_t first, int64_t end) const;

  /// Returns the values [rows, count] that those offsets are chosen from, or an undefined tensor if there are
  /// none. For each anchor they are its value as a normal score of its owner, and a penalty if it is unknown.
  torch::Tensor compute_offset_sources(const torch::Tensor& known, int64_t first, int64_t end) const;

  /// Returns the conditionals for a network of `layout`, which may have no layers.
  std::shared_ptr<const Factors> make_factors(const NetworkLayout& layout, bool has_offsets) const;
  /// Returns the `indices` for LayerSequence::add_factors, if the context is `input_count` network inputs
  /// followed by the offsets' sources.
  torch::Tensor make_factor_indices(int64_t input_count) const;

  /// Returns a sequence that maps features to their log-densities, whose context is the parameters.
  LayerSequence make_score_sequence() const;

  void check_state() const override;

 private:
  int64_t count_features() const { return std::ssize(conditionals_); }
  /// Ties `component` of `feature` to the anchor with index `anchor`, and sets its entries of `outputs`.
  void add_anchor(int64_t feature, int64_t component, int64_t anchor, bool is_exact,
                  const torch::Tensor& outputs);
  /// Returns the index of each offset of the features [`first`, `end`) into 0 followed by their sources.
  torch::Tensor get_source_indices(int64_t first, int64_t end) const;

  bool is_causal_;
  std::vector<Conditional> conditionals_;
  const QuantileWarp* warp_;
  std::vector<int64_t> first_parameters_ = {0}, first_anchors_ = {0};
  std::shared_ptr<const Factors> factors_;
  torch::Tensor factor_indices_;
  torch::Tensor gains_;
  torch::Tensor anchors_, anchor_owners_;  // features; an unused anchor equals its owner
  torch::Tensor offset_sources_;  // each offset's index into `compute_offset_sources`, or -1 for none
};

}  // namespace dgm
