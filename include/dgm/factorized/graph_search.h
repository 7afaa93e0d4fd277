#pragma once

#include <torch/types.h>

#include "dgm/core/variables.h"

namespace dgm {

/// Learns a directed acyclic graph over the features of `variables` from `x` [rows, features], which may
/// contain NaN. The `context` [rows, context] counts as a parent of every feature, and is not in the result.
/// `weight` [rows] may be undefined. A gated feature shares its gate's edges, and the edge between the two is
/// omitted.
///
/// The search is over orders of the nodes, and scores each node by the BIC of a spline regression on its
/// parents, with pairwise interactions. It treats real features as their parents' function plus noise, so
/// they should be in their original units up to a shift and a scale. A direction need not be causal.
std::vector<Edge> learn_graph(const Variables& variables, const torch::Tensor& x,
                              const torch::Tensor& context = {}, const torch::Tensor& weight = {});

}  // namespace dgm
