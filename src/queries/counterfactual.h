#pragma once

#include "dgm/columns/table_model.h"

namespace dgm::queries {

/// Returns the rows of a `model` around a BayesNet as they would have been under `interventions`, as [rows,
/// features + context]. `interventions` are keyed by index into the schema's columns. A NaN in `x` stays NaN,
/// and its descendants respond to a draw of it.
torch::Tensor compute_counterfactuals(const TableModel& model, const torch::Tensor& x,
                                      const torch::Tensor& context,
                                      const std::map<int64_t, double>& interventions,
                                      const at::Generator& generator);

}  // namespace dgm::queries
