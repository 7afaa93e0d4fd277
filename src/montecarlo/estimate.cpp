#include "dgm/montecarlo/estimate.h"

#include "core/checks.h"
#include "montecarlo/accumulator.h"
#include "montecarlo/arguments.h"

namespace dgm::montecarlo {
namespace {

Estimate estimate_weighted(Estimator estimator, const Model& proposal, const Function& log_p,
                           const Function& g, const Options& options) {
  const torch::Tensor context = get_single_context(proposal, options);
  const auto compute_terms = [&](const torch::Tensor& noise) -> Terms {
    const torch::Tensor x = proposal.from_noise(noise, context);
    return {evaluate_function("g", g, x),
            evaluate_function("log_p", log_p, x) - proposal.log_prob(x, context).cpu()};
  };
  const Estimate estimate = run_estimator(estimator, proposal, compute_terms, options);
  if (estimate.effective_samples == 0 && estimator != Estimator::kPlain)
    fail("the target's density is zero at all {} draws from the proposal", estimate.samples);
  return estimate;
}

}  // namespace

Estimate expectation(const Model& model, const Function& g, const Options& options) {
  const torch::Tensor context = get_single_context(model, options);
  const auto compute_terms = [&](const torch::Tensor& noise) {
    return Terms{evaluate_function("g", g, model.from_noise(noise, context))};
  };
  return run_estimator(Estimator::kPlain, model, compute_terms, options);
}

Estimate importance(const Model& proposal, const Function& log_p, const Function& g, const Options& options) {
  return estimate_weighted(Estimator::kPlain, proposal, log_p, g, options);
}

Estimate self_normalized(const Model& proposal, const Function& log_p, const Function& g,
                         const Options& options) {
  return estimate_weighted(Estimator::kSelfNormalized, proposal, log_p, g, options);
}

Estimate log_normalizer(const Model& proposal, const Function& log_p, const Options& options) {
  const auto constant_one = [](const torch::Tensor& x) { return torch::ones({x.size(0)}); };
  return estimate_weighted(Estimator::kLogMean, proposal, log_p, constant_one, options);
}

}  // namespace dgm::montecarlo
