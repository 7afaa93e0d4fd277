#pragma once

#include "dgm/factorized/factorized.h"
#include "dgm/nn/masked_network.h"

namespace dgm {

/// A Bayesian network over `variables.graph`, with one small network per node. A context entry that is not in
/// the graph is a parent of every node. Nodes with the same conditional and a similar input count run as one
/// batch, so the cost grows with the edge count.
class BayesNet : public Factorized, public Penalized {
 public:
  /// intercept + Σ coefficient · parent: a real node's mean, or the log-odds of `category` versus 0.
  struct Equation {
    struct Term {
      int64_t parent;    ///< Indexed as in Edge.
      int64_t category;  ///< The indicated category of a categorical parent; 0 for a real one.
      double coefficient;
    };

    int64_t node;
    int64_t category;  ///< 0 for a real node.
    double intercept;
    double stddev;  ///< The standard deviation of a real node.
    std::vector<Term> terms = {};
  };

  /// `real` is the conditional of real nodes. A linear one disables `options.hidden`.
  explicit BayesNet(Variables variables, Conditional real = Conditional::mixture(10),
                    NetworkOptions options = {{32, 32}, Activation::kSilu});

  bool is_linear() const { return real_conditional() == Conditional::linear(); }
  ModelTraits get_traits() const override {
    return {.needs_affine_columns = is_linear(),
            .graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

  /// Fits a linear network to `x` and `context` by least squares (real nodes) and logistic regression
  /// (categorical nodes). `weight` [rows] may be undefined.
  void fit_linear(const torch::Tensor& x, const torch::Tensor& context, const torch::Tensor& weight);

  /// Returns the equations in feature order, or an empty vector unless `is_linear()`.
  std::vector<Equation> get_equations() const;

  /// The change that `compute_counterfactuals` makes.
  struct Intervention {
    std::map<int64_t, double> values;            ///< By feature index.
    torch::Tensor context = {};                  ///< Replaces the context [rows, context], if defined.
    std::vector<int64_t> ordered_features = {};  ///< The categorical features whose categories have an order.
  };

  /// Returns the complete rows `x` [rows, features] as they would have been under `intervention`. A real or
  /// ordered node keeps its quantile given its parents, and any other its Gumbel noise. A category does not
  /// determine that noise, so `generator` draws it.
  torch::Tensor compute_counterfactuals(const torch::Tensor& x, const torch::Tensor& context,
                                        const Intervention& intervention,
                                        const Generator& generator = {}) const;

 private:
  /// The batched networks of one Group.
  struct Subnetwork {
    std::shared_ptr<MaskedNetwork> networks;
    std::shared_ptr<const Factors> factors;
    torch::Tensor indices;  // [nodes, width + 1]: each node's input rows, then its feature index

    torch::Tensor get_parents() const { return indices.slice(1, 0, -1); }
  };

  /// The nodes [first, first + count) of `group`, which have the same graph depth.
  struct Level {
    int64_t depth;
    size_t group;
    int64_t first, count;
  };

  /// Calls its argument on each block of rows, with float64 tensors and normalized weights.
  using BlockVisitor =
      std::function<void(const std::function<void(const torch::Tensor& x, const torch::Tensor& inputs,
                                                  const torch::Tensor& row_weights)>&)>;

  void fit_real_nodes(const BlockVisitor& for_each_block, const torch::Tensor& min_variance);
  void fit_categorical_nodes(const BlockVisitor& for_each_block);

  torch::Tensor compute_penalty() const override;

  std::vector<std::vector<int64_t>> get_parent_rows() const;
  void add_subnetwork(const std::vector<int64_t>& nodes, const std::vector<std::vector<int64_t>>& rows);

  void lower_factors(LayerSequence& sequence) const override;
  void traverse_features(const torch::Tensor& inputs, const DrawCallback& draw) const override;
  void lower_traversal(std::span<const ir::Value> inputs, const RowDrawCallback& draw) const override;
  std::vector<torch::Tensor> get_output_biases() const override;
  bool supports_interventions() const override { return true; }
  std::shared_ptr<Module> do_rebuild() const override;

  NetworkOptions options_;
  std::vector<Subnetwork> subnets_;
  std::vector<Level> levels_;
};

}  // namespace dgm
