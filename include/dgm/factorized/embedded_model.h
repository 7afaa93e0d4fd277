#pragma once

#include <functional>
#include <vector>

#include "dgm/core/model_interfaces.h"
#include "dgm/nn/masked_network.h"

namespace dgm {

class FeatureEmbedding;
class FeatureHeads;
class QuantileWarp;

/// The base class of autoregressive models whose one network reads a sum of feature embeddings, and returns a
/// softmax or a Gaussian mixture for each feature. Its unit of order is a cell: one feature, or a gate and
/// the feature that it gates. Real features are first warped to normal scores, which the protected methods
/// take.
class EmbeddedModel : public Model, public Lowerable, public Conditionable, public Factorizable {
 public:
  int64_t noise_features() const override { return 2 * features(); }

  /// Fits the warp of the real features, the anchors and the output biases to `x`, which may contain NaN.
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 protected:
  /// The features [first, end).
  struct Cell {
    int64_t first, end;
  };

  /// `options.hidden` starts with the width of the embedding, whose activation is always SiLU. If
  /// `is_masked`, the parameters of a cell depend only on earlier cells.
  EmbeddedModel(Variables variables, int64_t components, NetworkOptions options, bool is_masked);

  const std::vector<Cell>& cells() const { return cells_; }
  const FeatureHeads& heads() const { return *heads_; }
  const QuantileWarp& warp() const { return *warp_; }
  int64_t components() const { return components_; }
  const NetworkOptions& network_options() const { return options_; }

  /// Returns the indices of the cells, in the order of the density's factors.
  virtual std::vector<int64_t> get_cell_order() const;
  /// Runs once, as part of `initialize`.
  virtual void fit_cell_order(const torch::Tensor& /*x*/) {}

  /// Returns `x` with NaN for each gated feature that is absent.
  template <class N>
  N hide_absent_features(const N& x) const {
    return mask_absent_features(x, x, std::nan(""));
  }

  /// Returns the normal scores of `x`, and their log-derivatives, which are 0 for a NaN or an absent feature.
  template <class N>
  BasicMapped<N> warp_features(const N& x) const;

  /// Returns the density's terms [rows, features] for the normal scores `x`.
  virtual torch::Tensor compute_ordered_terms(const torch::Tensor& x, const torch::Tensor& context) const = 0;

  /// Returns the log-density [rows, features] of each value of `x` in one fused pass, given the `known`
  /// values [rows, features], which are NaN where unknown.
  torch::Tensor score_features(const torch::Tensor& x, const torch::Tensor& known,
                               const torch::Tensor& context) const;
  /// Returns the parameters [parameters, rows] of all conditionals of that pass.
  torch::Tensor compute_parameters(const torch::Tensor& known, const torch::Tensor& context) const;
  /// Returns the log-density [rows, features] of each value of `x`, given its `parameters` [parameters,
  /// rows].
  torch::Tensor compute_terms(const torch::Tensor& x, const torch::Tensor& parameters) const;

  /// Returns the values [rows, cell size] of `cell`, given its `parameters` [parameters, rows].
  using CellCallback = std::function<torch::Tensor(const Cell& cell, const torch::Tensor& parameters)>;
  /// Calls `get_values` on each cell in `order`, given the `known` values and those that it has returned, and
  /// returns all these values.
  torch::Tensor traverse_cells(torch::Tensor known, const torch::Tensor& context,
                               const std::vector<int64_t>& order, const CellCallback& get_values) const;

  /// Returns the values of `cell` in `x` [rows, features], with each NaN sampled from `parameters` by
  /// `noise`.
  torch::Tensor draw_cell(const Cell& cell, const torch::Tensor& parameters, const torch::Tensor& x,
                          const torch::Tensor& noise) const;

  /// Returns the memory per row of `traverse_cells`, for compute_in_blocks.
  int64_t count_row_values() const;

  /// Samples the NaNs of `x` [rows, features] from `noise` [rows, noise_features], for one block of rows.
  virtual WeightedDraws draw_block(const torch::Tensor& x, const torch::Tensor& noise,
                                   const torch::Tensor& context) const = 0;
  /// Runs `draw_block` on `x` in its original units.
  WeightedDraws draw_in_blocks(const torch::Tensor& x, const torch::Tensor& noise,
                               const torch::Tensor& context) const;

 private:
  /// A view of the network that computes the parameters of one cell.
  struct CellNetwork {
    NetworkLayout layout;
    std::vector<torch::Tensor> weights;
  };

  torch::Tensor sum_embeddings(const torch::Tensor& table, const torch::Tensor& known,
                               const torch::Tensor& context) const;
  std::vector<torch::Tensor> compute_network_weights() const;
  CellNetwork slice_network(std::vector<torch::Tensor> weights, const Cell& cell) const;

  /// Returns the value of `feature`, given its `parameters`.
  using RowCallback = std::function<ir::Value(int64_t feature, const ir::Value& parameters)>;
  /// Lowers `traverse_cells` for one row, with no known values.
  void lower_traversal(const ir::Value& context, const RowCallback& get_value) const;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const final;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const final;

  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const final;
  torch::Tensor do_log_prob_by_feature(const torch::Tensor& x, const torch::Tensor& context) const final;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const final;
  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const final;
  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const final;

  int64_t components_;
  NetworkOptions options_;
  bool is_masked_;
  std::vector<Cell> cells_;
  std::shared_ptr<QuantileWarp> warp_;
  std::shared_ptr<FeatureHeads> heads_;
  std::shared_ptr<FeatureEmbedding> embedding_;
  std::shared_ptr<MaskedNetwork> network_;
  std::shared_ptr<const Factors> factors_;
  torch::Tensor is_initialized_;
};

}  // namespace dgm
