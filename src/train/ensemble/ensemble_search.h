#pragma once

#include "dgm/ensemble/ensemble.h"
#include "train/ensemble/member_selection.h"
#include "train/ensemble/trial_runner.h"

namespace dgm {

/// Selects and trains the members of an ensemble, in three rounds that share one budget of arithmetic. Every
/// candidate gets a short run. Those that contribute then get the rest of the budget. Those that still
/// contribute, and the best imputer, finally learn from the validation rows too.
class EnsembleSearch {
 public:
  EnsembleSearch(Ensemble& ensemble, TrainingRun& run);

  Progress run();

 private:
  using Trials = std::vector<Trial*>;

  std::vector<std::shared_ptr<Model>> build_candidates();
  void add_trials();
  /// Returns `rows`, linearized if `model` needs affine columns.
  Dataset adapt_dataset(const Model& model, const Dataset& rows) const;
  Dataset linearize_rows(const Dataset& rows) const;
  /// Returns the log-density [rows] of `rows` under the model of `trial`, on the CPU.
  torch::Tensor compute_scores(const Trial& trial, const Dataset& rows) const;
  MemberSelection select_trials(const Trials& trials, double min_weight) const;

  /// Continues to train each of `trials`, and sets the error message of those that fail.
  void fit_trials(const Trials& trials, const std::string& round_name, double later_cost);
  /// Returns those of `networks` that deserve more steps, and sets their shares of the budget.
  Trials select_survivors(const Trials& networks) const;
  /// Returns whether `trial` is a third or later copy of an EM candidate.
  bool is_deferred(const Trial& trial) const;
  /// Trains those copies whose first ones have much of the weight among the `finished` trials.
  void run_deferred_trials(const Trials& finished);
  /// Runs the first two rounds, and returns the trials that did not fail.
  Trials run_race();
  void record_results(const Trials& trials, const Trials& members, const MemberSelection& selection);
  bool will_refine() const;
  /// Returns the best imputer for a mixture of `members`, or null to impute by importance sampling.
  Trial* select_imputer(const Trials& trials, const Trials& members) const;
  void refine_trials(const Trials& trials);

  Ensemble* ensemble_;
  TrainingRun* run_;
  std::shared_ptr<Standardize> linearizer_;
  TrialRunner runner_;
  double missing_fraction_, budget_;
  double factor_budget_ = 0;  // the further cost of a prior and likelihoods
  std::vector<Trial> trials_;
};

}  // namespace dgm
