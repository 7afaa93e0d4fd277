#pragma once

#include <torch/types.h>

#include <memory>
#include <variant>
#include <vector>

#include "dgm/ir/layer_spec.h"

namespace dgm {

/// Mapped points [rows, features] and their log-determinants [rows].
using Mapped = BasicMapped<torch::Tensor>;

/// Op descriptors hold no tensors. They index the `parameters` and `constants` of their sequence.
namespace ops {

/// Applies a flow layer. Each network layer has a weight and a bias in `parameters`, and a mask in
/// `constants`.
struct ApplyLayer {
  std::shared_ptr<const LayerSpec> spec;
  Direction direction;
  int first_parameter, first_mask;
};

/// Replaces features by their conditional log-densities. The masks follow the constant `indices`.
struct ScoreFactors {
  std::shared_ptr<const Factors> spec;
  int first_parameter, indices;
};

/// Reorders the features by the constant `order`: forward, y[i] = x[order[i]].
struct Permute {
  Direction direction;
  int order;
};

}  // namespace ops

using LayerOp = std::variant<ops::ApplyLayer, ops::ScoreFactors, ops::Permute>;

/// Flow layers and conditional densities as data, which a back end runs on a batch as one fused,
/// differentiable pass. A sequence shares the weights, so it is cheap to build for each call.
struct LayerSequence {
  std::vector<LayerOp> ops;
  std::vector<torch::Tensor> parameters, constants;

  /// Appends a flow layer. `weights` holds a weight and a bias for each network layer, and `masks` holds a
  /// mask for each, which is undefined for a dense layer.
  void add_layer(std::shared_ptr<const LayerSpec> spec, Direction direction,
                 const std::vector<torch::Tensor>& weights = {},
                 const std::vector<torch::Tensor>& masks = {});

  /// Appends conditional densities. Each of `weights` stacks all copies of the network. Each copy has a row
  /// of `indices`: the context entries that it reads, followed by the index of its first feature. With
  /// `has_offsets`, the row continues with the context entry that is added to each output, or -1 for none.
  void add_factors(std::shared_ptr<const Factors> spec, const torch::Tensor& indices,
                   const std::vector<torch::Tensor>& weights, const std::vector<torch::Tensor>& masks);

  /// Appends the permutation `order` [features].
  void add_permutation(const torch::Tensor& order, Direction direction);
};

/// A term of a log-density: the log-determinant of `sequence` on the rows `x` and `context`.
struct LayerTerm {
  LayerSequence sequence;
  torch::Tensor x, context;
};

}  // namespace dgm
