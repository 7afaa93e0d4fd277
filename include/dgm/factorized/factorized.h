#pragma once

#include <functional>
#include <vector>

#include "dgm/core/model_interfaces.h"
#include "dgm/factorized/conditional.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {

/// p(x) = Π_i p(x_i | parents of x_i, context), with ancestral sampling and likelihood weighting. A subclass
/// supplies the networks that compute each conditional's parameters. They read one array [inputs, rows]: the
/// context, the encoded features, and a zero row for padding.
class Factorized : public Model, public Lowerable, public Conditionable, public Factorizable {
 public:
  int64_t noise_features() const override { return 2 * features(); }

  /// Initializes categorical biases from `x`, since gradient steps reach a rare category's logit slowly.
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

  const Conditional& real_conditional() const { return real_; }
  Conditional get_conditional(int64_t feature) const {
    return Conditional::get_for_feature(variables(), feature, real_);
  }
  /// Returns the network inputs [inputs, rows] for `x` [rows, features] and `context` [rows, context].
  torch::Tensor encode_inputs(const torch::Tensor& x, const torch::Tensor& context) const;

 protected:
  /// Features that share a conditional, and are evaluated together.
  struct Group {
    Conditional conditional;
    std::vector<int64_t> features;
    torch::Tensor indices;     ///< `features`, on the device.
    torch::Tensor input_rows;  ///< [features, conditional.input_count()]

    /// Returns the subgroup of `count` features from position `first`.
    Group slice(int64_t first, int64_t count) const;
  };

  /// Samples the features of `group` from their parameters `raw`, and writes them to the inputs.
  using DrawCallback = std::function<void(const Group& group, const torch::Tensor& raw)>;

  Factorized(Variables variables, Conditional real);

  /// Adds a group of the features `members`. Each feature must be in exactly one group.
  const Group& add_group(std::vector<int64_t> members);
  const std::vector<Group>& groups() const { return groups_; }

  /// Returns the first input row of `feature`, or the padding row for `features()`.
  int64_t get_input_offset(int64_t feature) const { return input_offsets_[feature]; }

  /// Appends every feature's factor to `sequence`, whose context is the network inputs.
  virtual void lower_factors(LayerSequence& sequence) const = 0;

  /// Calls `draw` on every feature, in topological order.
  virtual void traverse_features(const torch::Tensor& inputs, const DrawCallback& draw) const = 0;

  /// Samples `feature` from its parameters `raw`, and sets its entries of the inputs.
  using RowDrawCallback = std::function<void(int64_t feature, const ir::Value& raw)>;
  /// Lowers `traverse_features` for one row.
  virtual void lower_traversal(std::span<const ir::Value> inputs, const RowDrawCallback& draw) const = 0;

  /// Returns a detached view of each feature's output-layer biases.
  virtual std::vector<torch::Tensor> get_output_biases() const = 0;

  virtual bool supports_interventions() const { return false; }

 private:
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const final;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const final;
  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const final;
  torch::Tensor do_log_prob_by_feature(const torch::Tensor& x, const torch::Tensor& context) const final;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const final;
  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const final;

  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const final;

  /// The values of the features that are not sampled.
  struct FixedValues {
    torch::Tensor evidence;  // [rows, features], NaN where unobserved; may be undefined
    const std::map<int64_t, double>& interventions;
  };

  torch::Tensor allocate_inputs(const torch::Tensor& reference, const torch::Tensor& context) const;
  WeightedDraws draw_in_blocks(const FixedValues& fixed, const torch::Tensor& noise,
                               const torch::Tensor& context) const;
  WeightedDraws draw_block(const FixedValues& fixed, const torch::Tensor& noise,
                           const torch::Tensor& context) const;

  Conditional real_;
  std::vector<int64_t> input_offsets_;
  std::vector<Group> groups_;
  int64_t parameter_count_ = 0;  // summed over the conditionals
};

}  // namespace dgm
