#include "train/data/missing_value_sampler.h"

#include <torch/utils.h>

#include "core/tensors.h"
#include "distributions/formulas.h"
#include "train/em_search.h"

namespace dgm {

bool has_missing_values(const Dataset& rows) { return rows.x.defined() && contains_nan(rows.x); }

MissingValueSampler::MissingValueSampler(const Dataset& rows, const Model& model, uint64_t seed) {
  constexpr int64_t kSampleRows = 4096;
  constexpr int64_t kIterations = 20;
  constexpr int64_t kMaxDenseWidth = 500;
  Dataset sample =
      rows.map_tensors([](const torch::Tensor& part) { return subsample_rows(part, kSampleRows).clone(); });
  // EM needs two distinct values of each feature, which a sample of a sparse column may lack.
  const torch::Tensor is_sparse = (~sample.x.isnan()).sum(0) < 2;
  for (const int64_t row : {0, 1}) sample.x[row].masked_fill_(is_sparse, row);

  Variables variables = model.variables();
  variables.graph.clear();
  const int64_t width = model.features() + model.context();
  const InitScope init_scope(seed);
  const at::Generator generator = make_generator(seed);
  TrainOptions options;
  options.epochs = kIterations;
  options.valid_fraction = 0;
  // EM converges slowly where most values are missing, so each larger mixture starts from rows that the
  // previous one completed. BIC keeps a larger mixture from extrapolating there without evidence.
  for (const int64_t components : {1, 3, 8}) {
    if (components > 1 && sample.rows() < 10 * components * (width + 1)) break;
    const auto mixture = std::make_shared<GaussianMixture>(
        variables,
        MixtureOptions{.components = components,
                       .covariance = width <= kMaxDenseWidth ? Covariance::kFull : Covariance::kDiagonal});
    mixture->to(rows.x.device(), rows.x.scalar_type());
    if (proposal_)
      EmSearch(*mixture, options, generator, Stage()).run(complete_rows(sample, generator), {}, {});
    EmSearch(*mixture, options, generator, Stage()).run(sample, {}, {});
    if (proposal_ && mixture->bic() >= proposal_->bic()) break;
    proposal_ = mixture;
  }
}

std::vector<torch::Tensor> MissingValueSampler::split_incomplete_rows(const Dataset& rows) {
  if (!has_missing_values(rows)) return {};
  return rows.x.isnan().any(1).nonzero().squeeze(1).split(std::max<int64_t>(64, (1 << 18) / rows.x.size(1)));
}

torch::Tensor MissingValueSampler::propose(const Dataset& rows, int64_t draw_count,
                                           const at::Generator& generator) const {
  const torch::Tensor noise = sample_noise({rows.rows(), draw_count, proposal_->noise_features()},
                                           proposal_->tensor_options(), generator);
  const torch::Tensor observed = rows.x.unsqueeze(1);
  return at::where(observed.isnan(), proposal_->complete(rows.x, noise, rows.context).x.to(rows.x.dtype()),
                   observed);
}

Dataset MissingValueSampler::complete_rows(const Dataset& rows, const at::Generator& generator) const {
  if (!has_missing_values(rows)) return rows;
  const torch::NoGradGuard no_grad;
  Dataset result = rows;
  result.x = rows.x.clone();
  result.log_det = rows.log_det.defined() ? rows.log_det.clone() : rows.x.new_zeros({rows.rows()});
  for (const torch::Tensor& indices : split_incomplete_rows(rows)) {
    const Dataset block = rows.select(indices);
    const torch::Tensor x = propose(block, 1, generator).squeeze(1);
    result.x.index_copy_(0, indices, x);
    result.log_det.index_add_(
        0, indices, proposal_->log_prob(block.x, block.context) - proposal_->log_prob(x, block.context));
  }
  return result;
}

torch::Tensor MissingValueSampler::resample(const Model& model, const Dataset& rows,
                                            const torch::Tensor& state,
                                            const at::Generator& generator) const {
  constexpr int64_t kCandidates = 3;  // including the current state
  const torch::NoGradGuard no_grad;
  torch::Tensor next_state = state.clone();
  for (const torch::Tensor& indices : split_incomplete_rows(rows)) {
    const Dataset block = rows.select(indices);
    const torch::Tensor current = at::where(block.x.isnan(), state.index_select(0, indices), block.x);
    const torch::Tensor candidates =
        at::cat({current.unsqueeze(1), propose(block, kCandidates - 1, generator)}, 1);
    const torch::Tensor x = candidates.flatten(0, 1);
    const torch::Tensor context = repeat_rows(block.context, kCandidates);
    const torch::Tensor log_weights =
        (model.training_score(x, context, {generator}) - proposal_->log_prob(x, context))
            .nan_to_num(-1e30, -1e30, -1e30);
    const torch::Tensor choice =
        formulas::sample_categorical(log_weights.view({-1, kCandidates}).t(),
                                     sample_noise({block.rows()}, log_weights.options(), generator));
    next_state.index_copy_(0, indices, candidates.take_along_dim(choice.view({-1, 1, 1}), 1).squeeze(1));
  }
  return next_state;
}

}  // namespace dgm
