#pragma once

#include "dgm/core/model.h"
#include "dgm/train/callbacks.h"

namespace dgm {

class TrainingRun;
struct MemberRun;

/// A method of fitting a model. A ModelSpec names its trainer.
class Trainer {
 public:
  virtual ~Trainer() = default;

  /// Returns whether this method applies to `model` with its options.
  virtual bool supports(const Model& model) const = 0;

  /// Fits `model` to the rows of `run`, and returns the final progress.
  virtual Progress fit(Model& model, TrainingRun& run) const = 0;

  /// Returns whether `fit_member` runs a scheduled number of gradient steps, as it does by default.
  virtual bool takes_gradient_steps() const { return true; }

  /// Returns whether `fit` leaves no rows held out, unless the options ask for validation rows.
  virtual bool learns_from_all_rows() const { return false; }

  /// Fits `model` as a candidate for an ensemble, on the rows that `run` has already split.
  virtual Progress fit_member(Model& model, const MemberRun& run) const;

  /// Fine-tunes a selected `model` on all rows of `run`. `first_fit` is the result of `fit_member`.
  virtual void refine_member(Model& model, const MemberRun& run, const Progress& first_fit) const;
};

/// Returns the trainer that runs AdamW on any model.
const Trainer& get_gradient_trainer();
/// Returns the trainer that runs EM on a GaussianMixture.
const Trainer& get_em_trainer();
/// Returns the trainer that solves a linear BayesNet.
const Trainer& get_closed_form_trainer();
/// Returns the trainer that selects and weights the members of an Ensemble.
const Trainer& get_ensemble_trainer();

/// Returns the first trainer that supports `model`: that of its ModelSpec, or else a built-in one.
const Trainer& select_trainer(const Model& model);

}  // namespace dgm
