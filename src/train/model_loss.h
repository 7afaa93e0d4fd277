#pragma once

#include "dgm/core/model_interfaces.h"
#include "train/data/batches.h"
#include "train/gradient_descent.h"

namespace dgm {

/// The negative weighted mean of an Objective, which by default is the model's `training_score`.
class ModelLoss {
 public:
  /// Steps add the penalty of a Penalized model, for `row_count` training rows.
  explicit ModelLoss(const Model& model, Objective objective = {}, int64_t row_count = 1);

  /// Returns the mean loss on `rows` over `group`, without gradients, or nullopt if `rows` is empty.
  std::optional<double> compute_mean(const Dataset& rows, const ProcessGroup& group) const;

  /// Takes one step of `optimizer` on the batch of which `rows` is this rank's shard.
  void take_step(const Dataset& rows, const TrainingStep& step, Optimizer& optimizer) const;

  GraphSupport graph_support() const { return graph_support_; }

 private:
  torch::Tensor compute_scores(const Dataset& rows, const TrainingStep& step) const;
  /// Takes a step without autograd. Returns false, with no change, if the model or the back end cannot.
  bool take_fused_step(const Dataset& rows, double scale, Optimizer& optimizer) const;
  void take_sharded_step(const Dataset& rows, const TrainingStep& step, double scale, int64_t shard_count,
                         Optimizer& optimizer) const;

  const Model* model_;
  Objective objective_;
  double penalty_scale_;
  GraphSupport graph_support_;
  bool shards_batches_;
  const Lowerable* lowerable_;  // null unless the back end may compute gradients without autograd
};

/// Minimizes a ModelLoss over shuffled batches.
class MinibatchProblem : public DescentProblem {
 public:
  /// `valid` may be empty. The KL weight rises over `warmup_steps`.
  MinibatchProblem(ModelLoss loss, BatchLoader& batches, Dataset valid, int64_t warmup_steps,
                   const ProcessGroup& group);

  void take_step(Optimizer& optimizer, const Progress& progress) override;
  std::optional<double> compute_validation_loss() override { return loss_.compute_mean(valid_, *group_); }
  void serialize(StageRecord& record) override { batches_->serialize(record); }

 private:
  /// A captured step, and the input buffers that it reads.
  struct Graph {
    Dataset rows;
    std::function<void()> replay = {};
  };

  ModelLoss loss_;
  BatchLoader* batches_;
  Dataset valid_;
  int64_t warmup_steps_;
  const ProcessGroup* group_;
  std::map<int64_t, Graph> graphs_;  // by batch size
};

}  // namespace dgm
