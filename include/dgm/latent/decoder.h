#pragma once

#include "dgm/core/model_interfaces.h"
#include "dgm/factorized/conditional.h"
#include "dgm/ir/layer_sequence.h"
#include "dgm/nn/dense_network.h"

namespace dgm {

/// p(x | z), where z is the context and one network computes every feature's parameters. Real features are
/// N(μ(z), diag σ(z)² + U(z) U(z)ᵀ), and categorical ones Bernoulli or softmax. Without hidden layers σ and U
/// are constant, as in factor analysis. The network outputs each feature's parameters, then U in row-major
/// order.
class Decoder : public Model, public Lowerable {
 public:
  /// `rank` is the column count of U.
  explicit Decoder(Variables variables, NetworkOptions options = {}, int64_t rank = 0);

  const DenseNetwork& network() const { return *network_; }

  /// Returns [..., features] given `z`: the mean of a real or Bernoulli feature, and otherwise the mode.
  torch::Tensor compute_point_estimate(const torch::Tensor& z) const;

  /// Encodes `x` [rows, features] as [rows, input_count()], with categories as indicators.
  torch::Tensor to_inputs(const torch::Tensor& x) const;
  int64_t input_count() const;

  int64_t noise_features() const override { return features() + rank_; }

  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }
  /// Initializes categorical biases from the frequencies in `x`. Ignores `context`.
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  /// Consecutive features with the same conditional.
  struct Segment {
    Conditional conditional;
    int64_t first, count, first_output;

    /// Returns the segment's values [count, rows] from `x` [rows, features].
    torch::Tensor slice_values(const torch::Tensor& x) const { return x.narrow(1, first, count).t(); }
    /// Returns the segment's parameters [count, parameters, rows] from `outputs` [rows, outputs].
    torch::Tensor slice_parameters(const torch::Tensor& outputs) const;
  };

  std::vector<torch::Tensor> get_masked_weights() const;
  /// Returns the log-density factors without U, as a sequence whose context is z.
  LayerSequence lower_factors() const;
  torch::Tensor slice_loadings(const torch::Tensor& outputs) const;
  torch::Tensor concat_segments(const std::function<torch::Tensor(const Segment&)>& compute_part) const;

  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& z) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& z) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& z) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& z) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  NetworkOptions network_options_;
  int64_t rank_;
  std::vector<Segment> segments_;
  std::shared_ptr<DenseNetwork> network_;
  std::shared_ptr<const Factors> factors_;
  torch::Tensor indices_;
  torch::Tensor reals_, log_scales_;  // indices of the real features and of their log-scale outputs
  torch::Tensor output_mask_;         // marks the outputs that depend on z; only without hidden layers
};

}  // namespace dgm
