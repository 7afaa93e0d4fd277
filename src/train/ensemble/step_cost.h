#pragma once

#include "dgm/core/model.h"

namespace dgm {

// Costs are counted in floating-point operations of a matrix product, so they are the same on every machine.

/// Returns the approximate cost of one gradient step of `model` on `batch_size` rows.
double estimate_step_cost(const Model& model, int64_t batch_size);

/// Returns the total cost of the gradient steps that an ensemble search may take on `row_count` rows
/// of `variables`, whose cells are observed with probability `observed_fraction`.
double choose_search_budget(const Variables& variables, int64_t row_count, double observed_fraction);

/// Returns the further cost of a prior and likelihoods, for a conditional model of `variables`.
double choose_factor_budget(const Variables& variables, int64_t row_count);

}  // namespace dgm
