#include "train/model_loss.h"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

#include <algorithm>

#include "backends/backend.h"
#include "backends/blocks.h"
#include "core/checks.h"
#include "core/complete_rows.h"

namespace dgm {
namespace {

torch::Tensor apply_row_weights(torch::Tensor scores, const Dataset& rows) {
  if (rows.log_det.defined()) scores = scores + rows.log_det;
  return rows.weight.defined() ? scores * rows.weight : scores;
}

}  // namespace

ModelLoss::ModelLoss(const Model& model, Objective objective, int64_t row_count)
    : model_(&model),
      objective_(std::move(objective)),
      penalty_scale_(1 / std::sqrt(static_cast<double>(row_count))),
      graph_support_(objective_ ? GraphSupport::kNone : model.get_traits().graph_support),
      shards_batches_(!objective_ && model.get_traits().shards_batches),
      lowerable_(graph_support_ == GraphSupport::kFull ? model.get_interface<Lowerable>() : nullptr) {}

torch::Tensor ModelLoss::compute_scores(const Dataset& rows, const TrainingStep& step) const {
  if (!objective_) return apply_row_weights(model_->training_score(rows.x, rows.context, step), rows);
  const torch::Tensor scores = objective_(*model_, rows, step);
  check_shape("the result of the objective", scores, {rows.rows()});
  return apply_row_weights(scores, rows);
}

std::optional<double> ModelLoss::compute_mean(const Dataset& rows, const ProcessGroup& group) const {
  const int64_t chunk_rows = std::clamp<int64_t>((1 << 20) / model_->features(), 256, 16384);
  if (rows.rows() == 0) return std::nullopt;
  const torch::NoGradGuard no_grad;
  TrainingStep fixed_noise{make_generator(0)};
  double sum = 0;
  for (int64_t first = 0; first < rows.rows(); first += chunk_rows) {
    const Dataset chunk = rows.slice(first, first + chunk_rows);
    fixed_noise.rows_before = group.get_shard_begin(chunk.rows());
    fixed_noise.rows_after = chunk.rows() - group.get_shard_end(chunk.rows());
    sum += compute_scores(group.get_shard(chunk), fixed_noise).sum(torch::kDouble).item<double>();
  }
  return -group.sum(sum) / rows.total_weight();
}

void ModelLoss::take_step(const Dataset& rows, const TrainingStep& step, Optimizer& optimizer) const {
  const double scale = -1 / static_cast<double>(step.get_batch_size(rows.rows()));
  if (lowerable_ != nullptr && take_fused_step(rows, scale, optimizer)) return;
  constexpr int64_t kMinShardRows = 64;
  const int64_t shard_count = shards_batches_ && !at::in_parallel_region()
                                  ? std::min(get_worker_count(rows.x.device()), rows.rows() / kMinShardRows)
                                  : 1;
  if (shard_count > 1) return take_sharded_step(rows, step, scale, shard_count, optimizer);
  torch::Tensor loss = compute_scores(rows, step).sum() * scale;
  if (const auto* penalized = model_->get_interface<Penalized>(); penalized != nullptr && !objective_) {
    // Each rank adds its share of the gradient. The reported loss stays the log-density.
    const torch::Tensor penalty = penalized->compute_penalty();
    loss = loss - (penalty - penalty.detach()) * (penalty_scale_ * scale * static_cast<double>(rows.rows()));
  }
  optimizer.step(loss);
}

bool ModelLoss::take_fused_step(const Dataset& rows, double scale, Optimizer& optimizer) const {
  std::vector<LayerTerm> terms;
  if (!lowerable_->lower_to_terms(rows.x, rows.context, terms)) return false;
  torch::Tensor scores;
  Tensors parameters;
  Tensors gradients;
  for (const auto& [sequence, x, context] : terms) {
    const auto result =
        select_backend(x).compute_value_and_gradients(sequence, x, context, rows.weight, scale);
    if (!result) return false;
    scores = scores.defined() ? scores + result->log_det : result->log_det;
    parameters.append_range(sequence.parameters);
    gradients.append_range(result->gradients);
  }
  optimizer.step(apply_row_weights(scores, rows).sum() * scale, parameters, gradients);
  return true;
}

void ModelLoss::take_sharded_step(const Dataset& rows, const TrainingStep& step, double scale,
                                  int64_t shard_count, Optimizer& optimizer) const {
  const std::vector<torch::Tensor>& parameters = optimizer.parameters();
  std::vector<torch::Tensor> losses(shard_count);
  std::vector<Tensors> gradients(shard_count);
  run_in_parallel(shard_count, [&](int64_t shard) {
    const int64_t first = rows.rows() * shard / shard_count;
    const int64_t end = rows.rows() * (shard + 1) / shard_count;
    const TrainingStep shard_step{step.generator.transform(&at::Generator::clone), step.kl_weight,
                                  step.rows_before + first, step.rows_after + rows.rows() - end};
    losses[shard] = compute_scores(rows.slice(first, end), shard_step).sum() * scale;
    gradients[shard] = torch::autograd::grad({losses[shard]}, parameters);
  });
  const torch::NoGradGuard no_grad;
  for (const Tensors& shard : gradients | std::views::drop(1)) at::_foreach_add_(gradients.front(), shard);
  optimizer.step(at::stack(losses).sum(), parameters, gradients.front());
}

MinibatchProblem::MinibatchProblem(ModelLoss loss, BatchLoader& batches, Dataset valid, int64_t warmup_steps,
                                   const ProcessGroup& group)
    : loss_(std::move(loss)),
      batches_(&batches),
      valid_(std::move(valid)),
      warmup_steps_(warmup_steps),
      group_(&group) {}

void MinibatchProblem::take_step(Optimizer& optimizer, const Progress& progress) {
  const Batch batch = batches_->get_batch(progress.step);
  // A user's layer could turn complete rows into NaN.
  const CompleteRowsScope complete_rows_scope(batch.is_complete &&
                                              loss_.graph_support() != GraphSupport::kNone);
  const Backend& backend = select_backend(batch.rows.x);
  // An all-reduce passes through host memory, so it cannot be captured. Nor can the KL weight while it rises.
  if (!batch.is_complete || group_->size > 1 || progress.step < warmup_steps_ ||
      !backend.can_capture_graph(loss_.graph_support())) {
    const double kl_weight = progress.step < warmup_steps_
                                 ? static_cast<double>(progress.step + 1) / static_cast<double>(warmup_steps_)
                                 : 1;
    return loss_.take_step(batch.rows, {batch.generator, kl_weight, batch.rows_before, batch.rows_after},
                           optimizer);
  }

  Graph& graph = graphs_.try_emplace(batch.rows.rows(), batch.rows).first->second;
  for (const auto member : {&Dataset::x, &Dataset::context, &Dataset::weight, &Dataset::log_det}) {
    if ((graph.rows.*member).defined()) (graph.rows.*member).copy_(batch.rows.*member);
  }
  if (!graph.replay)
    graph.replay = backend.capture_graph(
        [&, generator = batch.generator] { loss_.take_step(graph.rows, {generator}, optimizer); },
        batch.generator.value());
  graph.replay();
}

}  // namespace dgm
