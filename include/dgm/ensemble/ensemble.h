#pragma once

#include <functional>
#include <variant>

#include "dgm/bijections/standardize.h"
#include "dgm/distributions/mixture.h"
#include "dgm/distributions/model_wrapper.h"

namespace dgm {

class BayesFactors;

/// A mixture of complete models, whose members and weights `train` selects by validation.
///
/// A linear member, such as `gmm`, receives linearized features, with the nonlinear column transforms
/// inverted. It therefore stays Gaussian in the original units, while other members use those transforms.
///
/// The best density need not be the best imputer, so `train` selects that separately. For a conditional
/// model it may also fit a prior and a likelihood, which `get_posterior` combines with the mixture.
class Ensemble : public ModelWrapper,
                 public Lowerable,
                 public ImputerProvider,
                 public PosteriorProvider,
                 public DrawScorer {
 public:
  /// The training rows, as far as they affect the choice of candidates.
  struct TrainingSample {
    torch::Tensor x, context, weight;  ///< The rows in memory. `x` is linearized, and may contain NaN.
    int64_t subject_count;             ///< The number of independent rows.
  };

  /// Returns the candidate models for a dataset.
  using CandidateFactory = std::function<std::vector<Recipe>(const TrainingSample&)>;

  /// An index into the members, or the recipe of a model that only imputes.
  using ImputerChoice = std::variant<std::monostate, int64_t, Recipe>;

  /// The recipes of p(x) and of p(context | x).
  struct FactorRecipes {
    Recipe prior;
    std::vector<Recipe> likelihoods;
  };

  /// Builds `members` with equal weights. `train` selects among `candidates`, or among `members` if unset.
  Ensemble(Variables variables, const std::vector<Recipe>& members, CandidateFactory candidates = {},
           const ImputerChoice& imputer = {});

  /// Formats `recipe` as in "nsf transforms=3 hidden=64,64". The option `members` joins these by semicolons.
  static std::string format_recipe(const Recipe& recipe);

  const std::vector<std::shared_ptr<Model>>& members() const { return members_; }
  torch::Tensor weights() const { return mixture_->weights(); }
  /// Returns the weighted members, as in "0.52 nsf + 0.48 gmm".
  std::string get_summary() const;

  /// Returns the model that imputes, or null if the mixture does so by importance sampling.
  const std::shared_ptr<Model>& imputer() const { return imputer_; }
  std::shared_ptr<Model> get_imputer() const override;
  std::shared_ptr<Model> get_complement() const override;
  /// Skips a member for the rows in whose first draws it has a negligible share of the density.
  torch::Tensor estimate_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;

  /// Builds a prior and likelihoods. `train` keeps them if they improve the validation rows' density.
  void add_factors(const FactorRecipes& recipes);
  /// Makes `train` try the factors that `factory` returns, if any.
  void set_factor_factory(std::function<std::optional<FactorRecipes>(const TrainingSample&)> factory) {
    factor_factory_ = std::move(factory);
  }
  std::shared_ptr<Model> get_posterior() const override;

  int64_t noise_features() const override {
    return std::max(mixture_->noise_features(), imputer_ ? imputer_->noise_features() : 0);
  }
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  friend class EnsembleSearch;

  Model& get_wrapped() const override { return *mixture_; }
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;

  std::shared_ptr<Standardize> make_identity_map() const;

  /// Replaces the members and the `imputer`, which may be null. `linearizer` maps the features for those that
  /// need affine columns, and an imputer of that kind must be a member.
  void set_members(std::vector<std::shared_ptr<Model>> members, const torch::Tensor& weights,
                   const Standardize& linearizer, std::shared_ptr<Model> imputer);

  /// Replaces the prior and the likelihoods by `factors`, which may be null.
  void set_factors(std::shared_ptr<BayesFactors> factors);

  CandidateFactory candidate_factory_;
  std::function<std::optional<FactorRecipes>(const TrainingSample&)> factor_factory_;
  std::shared_ptr<BayesFactors> factors_;
  std::vector<std::shared_ptr<Model>> members_;
  std::shared_ptr<Mixture> mixture_;
  std::shared_ptr<Model> imputer_;
  std::shared_ptr<Standardize> imputer_linearizer_;  // null unless the imputer needs affine columns
};

}  // namespace dgm
