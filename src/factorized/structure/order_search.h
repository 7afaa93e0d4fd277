#pragma once

#include "factorized/structure/regression_scores.h"

namespace dgm {

/// Returns the parents of each node in an acyclic graph that locally maximizes the sum of `scores`. The
/// search moves one node at a time to its best position in an order, and each node takes its best
/// predecessors as parents (Andrews, Ramsey, Sanchez-Romero, Camchong and Kummerfeld 2023).
std::vector<std::vector<int64_t>> search_orders(const RegressionScores& scores);

}  // namespace dgm
