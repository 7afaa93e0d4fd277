#include "dgm/latent/reweighted.h"

#include <torch/utils.h>

#include "core/checks.h"
#include "core/rows.h"
#include "core/tensors.h"
#include "latent/gmm/em.h"

namespace dgm {

using torch::Tensor;

namespace {

/// Returns the log-density [rows, draws] of `x` [rows, draws, features], with a `context` that broadcasts.
Tensor score_draws(const Model& model, const Tensor& x, const Tensor& context) {
  const auto* scorer = model.get_interface<DrawScorer>();
  if (scorer == nullptr || x.numel() == 0) return model.log_prob(x, context);
  return scorer->estimate_log_prob(x,
                                   context.defined() ? context.expand({x.size(0), x.size(1), -1}) : context);
}

}  // namespace

Reweighted::Reweighted(const std::shared_ptr<Model>& model, const Tensor& contexts)
    : ModelWrapper(model->variables()), model_(add_child("model", model)) {
  const InitScope init_scope(0);
  proposal_ = register_module("proposal", std::make_shared<GaussianMixture>(variables(), MixtureOptions{}));
  proposal_->to(tensor_options().device(), weight_dtype());
  fit_proposal(contexts);
}

ModelTraits Reweighted::get_traits() const {
  ModelTraits traits = ModelWrapper::get_traits();
  traits.abilities = {.categories = true, .evidence = true};
  return traits;
}

void Reweighted::fit_proposal(const Tensor& contexts) {
  constexpr int64_t kSamples = 20'000;
  constexpr int kIterations = 12;
  // Defensive mixture: widened copies of the components bound the weights if the model has heavier tails.
  constexpr double kWideWeight = 0.25;
  constexpr double kWideScale = 1.6;

  const torch::NoGradGuard no_grad;
  const at::Generator generator = make_generator(0);
  Tensor row_context;
  if (context() > 0) {
    const Tensor checked = Rows("context", contexts, context(), {}, 0, value_options()).x;
    row_context = checked.index_select(
        0, torch::randint(checked.size(0), {kSamples}, generator, torch::kLong).to(checked.device()));
  }
  const Tensor x = model_->sample(kSamples, row_context, generator);
  const MixtureRows rows = proposal_->to_mixture_rows(x.clone(), row_context);
  // Fill NaNs in the first rows, so that a gated feature that is rarely present still has a scale.
  const Tensor head = rows.v.slice(0, 0, kSamples / 1000);
  head.copy_(at::where(head.isnan(), sample_noise(head.sizes(), head.options(), generator), head));

  const int64_t width = proposal_->width();
  const MixtureOptions options{.components = std::clamp<int64_t>(kSamples / (width * width + 1), 1, 32)};
  const Resolution resolution(rows.v, context());
  Gaussians fit = initialize_gaussians(rows, {}, options, resolution, generator);
  EmSolver solver(rows, {}, resolution, options.components, false);
  for (int i = 0; i < kIterations; ++i) fit = solver.run_iteration(fit, Covariance::kFull).next;

  proposal_->set_gaussians(
      {at::cat({fit.log_weights + std::log(1 - kWideWeight), fit.log_weights + std::log(kWideWeight)}),
       fit.means.repeat({2, 1}), at::cat({fit.whiteners, fit.whiteners / kWideScale}),
       fit.tables.defined() ? at::cat({fit.tables, fit.tables / (kWideScale * kWideScale)}) : fit.tables});

  const auto take_head = [](const Tensor& tensor) { return slice_rows(tensor, 0, kSamples / 40); };
  divergence_ = (model_->log_prob(take_head(x), take_head(row_context)) -
                 proposal_->log_prob(take_head(x), take_head(row_context)))
                    .nanmean()
                    .item<double>();
}

Tensor Reweighted::compute_log_weights(const Tensor& x, const Tensor& log_prob, const Tensor& evidence,
                                       const Tensor& context) const {
  return log_prob - proposal_->log_prob(x, context) + proposal_->log_prob(evidence, context);
}

// A sample (a, b) with a in a box around the evidence e becomes (e, b), with weight p(e, b) / p(a, b) divided
// by the box volume. This is exact for any box, and needs no proposal for the unobserved features.
WeightedDraws Reweighted::do_weighted_from_noise(const Query& query, const Tensor& noise,
                                                 const Tensor& context) const {
  if (query.given.empty() || !query.intervened.empty()) return complete_query(query, noise, context);
  constexpr double kRadius = 0.08;  // features have about unit scale
  const torch::NoGradGuard no_grad;
  const Tensor evidence = query.make_given_row(features()).to(noise.options());
  const Tensor is_missing = mask_absent_features(evidence, evidence, std::nan("")).isnan();
  const int64_t real_count = std::ranges::count_if(query.given, [&](const auto& entry) {
    return variables().get_category_count(entry.first) == 0 &&
           !is_missing[0][entry.first].template item<bool>();
  });
  const double log_volume = static_cast<double>(real_count) * std::log(2 * kRadius);
  // The effective sample size per draw is about exp(-3 divergence_) for the proposal, and the box's
  // probability for the model.
  const double log_box_prob =
      proposal_->log_prob(evidence, slice_rows(context, 0, 1)).sum().item<double>() + log_volume;
  if (real_count == 0 || log_box_prob > -3 * divergence_) {
    const Tensor samples = do_from_noise(noise, context);
    const Tensor x = at::where(is_missing, samples, evidence);
    const Tensor in_box = ((samples - x).abs() <= kRadius).all(1);
    const Tensor log_weight = in_box.to(x.dtype()).log() - log_volume;
    if (real_count == 0) return {x, log_weight};
    const Tensor rows = in_box.nonzero().squeeze(1);
    const auto compute_log_prob = [&](const Tensor& tensor) {
      return model_->log_prob(tensor.index_select(0, rows), gather_rows(context, rows));
    };
    return {x, log_weight.index_add(0, rows, compute_log_prob(x) - compute_log_prob(samples))};
  }
  const Tensor x =
      proposal_->weighted_from_noise(query, noise.slice(1, 0, proposal_->noise_features()), context).x;
  return {x, compute_log_weights(x, score_draws(*model_, x.unsqueeze(0), context)[0], evidence, context)};
}

WeightedDraws Reweighted::do_complete(const Tensor& x, const Tensor& noise, const Tensor& context) const {
  const Tensor draws = proposal_->complete(x, noise.slice(2, 0, proposal_->noise_features()), context).x;
  const Tensor row_context = context.defined() ? context.unsqueeze(1) : context;
  return {draws,
          compute_log_weights(draws, score_draws(*model_, draws, row_context), x.unsqueeze(1), row_context)};
}

}  // namespace dgm
