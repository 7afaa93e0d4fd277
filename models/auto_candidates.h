#pragma once

#include "dgm/ensemble/ensemble.h"

namespace dgm::models {

/// Returns the default candidates of `auto` for `sample`, in the syntax of its option `members`.
std::vector<std::string> select_candidates(const Variables& variables,
                                           const Ensemble::TrainingSample& sample);

/// Returns the setting `edges` of a bayes-net member for `graph`, such as "0>1,0>2".
std::string format_edges(const std::vector<Edge>& graph);

/// Returns the models of the context given the features, if `sample` may be the output of a simulator.
std::vector<std::string> select_likelihoods(const Variables& variables,
                                            const Ensemble::TrainingSample& sample);

}  // namespace dgm::models
