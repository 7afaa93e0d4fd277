#pragma once

#include "ensemble/posterior.h"
#include "train/ensemble/trial_runner.h"

namespace dgm {

/// Returns whether the rows of `run` are complete and in memory, with some held out.
bool can_fit_factors(const TrainingRun& run);

/// Trains `factors` as one round of `runner` with the arithmetic `budget`, and selects their exponent on the
/// validation rows. Returns whether they significantly improve on `run.fitted`, the direct fit. The trials'
/// indices start at `first_index`.
bool fit_factors(BayesFactors& factors, const TrainingRun& run, TrialRunner& runner, int64_t first_index,
                 double budget);

}  // namespace dgm
