#pragma once

#include "latent/gmm/em.h"
#include "train/checkpoint/checkpoint_manager.h"
#include "train/data/preprocessed_dataset.h"
#include "train/monitor.h"

namespace dgm {

/// Fits a Gaussian mixture by EM, searching over restarts and component counts. A step and an epoch are both
/// one iteration, and `epochs` limits each EM run.
class EmSearch {
 public:
  /// Below this row count, BIC selects the component count better than a validation split.
  static constexpr int64_t kMinRowsForValidation = 1000;

  /// Returns the log-density below which a row of `scores` is an outlier.
  static torch::Tensor compute_outlier_threshold(const GaussianMixture& model, const torch::Tensor& scores);

  EmSearch(GaussianMixture& model, const TrainOptions& options, at::Generator generator, const Stage& stage);

  /// Makes the final EM run also read the spilled rows of `rows`, with `adapt` applied to each window. Also
  /// sets the number of rows per subject.
  EmSearch& set_source(const PreprocessedDataset& rows,
                       std::function<Dataset(const Dataset&)> adapt = std::identity());

  /// Makes the search coarser, and limits component counts and iterations so that a run takes about `cost`
  /// operations.
  EmSearch& set_budget(double cost);

  /// Fits candidates to `train_rows` and compares them on `valid`, or by BIC if `valid` is empty. The best
  /// one then trains on `all_rows`, if that is not empty.
  Progress run(const Dataset& train_rows, const Dataset& valid, const Dataset& all_rows);

 private:
  /// A dataset preprocessed for EM iterations.
  struct Rows;

  struct Trial {
    Gaussians gaussians;
    double loss;  // the selection criterion
    std::optional<double> valid_loss = {};
    torch::Tensor scores = {};  // the validation rows' terms of `loss`
  };

  Trial evaluate_trial(const Gaussians& gaussians, double training_loss, const Dataset& valid);
  EmSolver::Iteration run_iteration(const Gaussians& gaussians, Rows& rows) const;
  Trial run_em(Gaussians gaussians, Rows& rows, const Dataset& valid, double tolerance);
  Trial search_restarts(int64_t components, Rows& rows, const Dataset& valid);
  /// Returns how many iterations of one component on `rows` the budget pays for.
  double count_affordable_passes(const Rows& rows) const;
  int64_t get_max_size(const Rows& rows, const Rows& final_rows) const;
  Trial search_sizes(Rows& rows, const Dataset& valid, int64_t max_size);

  GaussianMixture* model_;
  const TrainOptions* options_;
  bool fixed_epochs_;  // disables the convergence test
  MixtureOptions settings_;
  at::Generator generator_;
  Stage stage_;
  int64_t em_run_count_ = 0;
  const PreprocessedDataset* spill_ = nullptr;
  double rows_per_subject_ = 1;
  std::optional<double> budget_;
  std::function<Dataset(const Dataset&)> adapt_;
  Monitor monitor_;
  std::string stop_reason_;  // of the last EM run
};

}  // namespace dgm
