#pragma once

#include <span>
#include <vector>

#include "factorized/structure/node_basis.h"

namespace dgm {

/// Products of the basis functions of pairs of candidate parents, which let a regression fit interactions.
struct Interactions {
  static constexpr int64_t kTermsPerPair = 3;

  std::vector<int64_t> nodes;  ///< The candidates, each pair of which has terms.
  torch::Tensor gram = {};     ///< [terms, terms]
  torch::Tensor cross = {};    ///< [terms, the columns of `nodes` and then the targets]

  /// Returns the first term of the pair at the positions `first` < `second` of `nodes`.
  static int64_t get_first_term(int64_t first, int64_t second) {
    return kTermsPerPair * (second * (second - 1) / 2 + first);
  }
};

/// Scores sets of parents by linear regression on the nodes' bases, from one Gram matrix.
class RegressionScores {
 public:
  /// The `context` columns [rows, count] are regressed out. `weights` are those of the bases, and `row_count`
  /// is the sample size for BIC.
  RegressionScores(const std::vector<NodeBasis>& bases, const torch::Tensor& context,
                   const torch::Tensor& weights, double row_count);

  int64_t node_count() const { return std::ssize(target_counts_); }

  /// Returns the interactions among `candidates`, as parents of `node`.
  Interactions compute_interactions(int64_t node, std::vector<int64_t> candidates) const;

  /// Returns the log-likelihood per row that `node` gains from `parents`, less the BIC penalty. With
  /// `interactions`, whose nodes must include all `parents`, the regression has the terms of each pair.
  double compute_score(int64_t node, std::span<const int64_t> parents,
                       const Interactions* interactions = nullptr) const;

  /// Returns, for each node, a quick estimate of the score that it would add as a further parent of `node`.
  torch::Tensor estimate_gains(int64_t node, std::span<const int64_t> parents) const;

  /// Returns the nodes, at most `max_count`, whose bases correlate most with that of `node`, if
  /// significantly. This also detects a dependence that leaves the mean unchanged.
  std::vector<int64_t> find_dependent_nodes(int64_t node, int64_t max_count) const;

 private:
  /// Returns the Gram matrix's indices of the bases of `parents`, followed by the targets of `node`.
  std::vector<int64_t> collect_indices(int64_t node, std::span<const int64_t> parents) const;

  torch::Tensor design_;  // [columns, rows]
  torch::Tensor gram_, inverse_roots_, column_nodes_, basis_sizes_;
  std::vector<int64_t> offsets_ = {0}, target_counts_;
  std::vector<double> base_log_dets_;
  double penalty_;  // per coefficient
};

}  // namespace dgm
