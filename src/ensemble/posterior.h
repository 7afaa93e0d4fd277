#pragma once

#include "dgm/distributions/model_wrapper.h"

namespace dgm {

/// The factors of Bayes' rule for a conditional model of real features: a prior p(x), and the geometric mean
/// of some likelihoods p(context | x).
class BayesFactors : public Module {
 public:
  /// Returns the variables of the prior and of a likelihood, for a conditional model of `variables`.
  static Variables make_prior_variables(const Variables& variables) { return {variables.features}; }
  static Variables make_likelihood_variables(const Variables& variables) {
    return {variables.context, variables.features};
  }

  BayesFactors(const std::shared_ptr<Model>& prior, std::vector<std::shared_ptr<Model>> likelihoods);

  const std::shared_ptr<Model>& prior() const { return prior_; }
  const std::vector<std::shared_ptr<Model>>& likelihoods() const { return likelihoods_; }

  /// Returns log p(x) + log p(context | x) in float64.
  torch::Tensor compute_log_joint(const torch::Tensor& x, const torch::Tensor& context) const;

  /// The weight of these factors in the log-density of a Posterior, from 0 to 1. The direct fit has the rest.
  const torch::Tensor& exponent() const { return exponent_; }

  void check_state() const override;

 private:
  std::shared_ptr<Model> prior_;
  std::vector<std::shared_ptr<Model>> likelihoods_;
  torch::Tensor exponent_;
};

/// A geometric mean of a direct fit of p(x | context) and of its BayesFactors. It samples by sequential Monte
/// Carlo from the direct fit, with one group of particles for each run of up to 1024 equal contexts. Its
/// `log_prob` is that of the direct fit.
class Posterior : public ModelWrapper {
 public:
  Posterior(const std::shared_ptr<Model>& direct, std::shared_ptr<const BayesFactors> factors)
      : ModelWrapper(direct->variables()),
        direct_(add_child("direct", direct)),
        factors_(std::move(factors)) {}

 private:
  Model& get_wrapped() const override { return *direct_; }
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  /// Returns samples [rows, `count`, features] for each of `contexts` [rows, context].
  torch::Tensor sample_particles(const torch::Tensor& contexts, int64_t count,
                                 const at::Generator& generator) const;

  std::shared_ptr<Model> direct_;
  std::shared_ptr<const BayesFactors> factors_;
};

}  // namespace dgm
