#pragma once

#include <cstdint>
#include <optional>

#include "dgm/core/model_interfaces.h"

namespace dgm {

struct Gaussians;
struct MixtureRows;

enum class Covariance : std::uint8_t { kFull, kDiagonal, kTied, kSpherical, kLowRank };

struct MixtureOptions {
  static constexpr int64_t kMaxComponents = 4096;

  int64_t components = 0;  ///< 0 lets `train` select the count.
  Covariance covariance = Covariance::kFull;
  int64_t restarts = 0;         ///< The number of EM initializations; 0 lets `train` select it.
  bool use_kmeans_init = true;  ///< Initialize by k-means++ instead of random rows.
  bool use_gradients = false;   ///< Train by gradient descent instead of EM.
};

/// z ~ Categorical(weights) and v | z = k ~ N(mean_k, covariance_k), where v is the context followed by the
/// real features. Categorical features depend only on z. Conditioning and marginalization of NaN features are
/// exact. `encode` returns the responsibilities.
class GaussianMixture : public Model,
                        public Lowerable,
                        public Encodable,
                        public Conditionable,
                        public Imputable {
 public:
  static constexpr Abilities kAbilities = {
      .categories = true, .evidence = true, .missing = true, .gaussian = true};

  explicit GaussianMixture(int64_t features, int64_t context = 0, MixtureOptions options = {})
      : GaussianMixture(Variables{features, context}, options) {}
  GaussianMixture(Variables variables, MixtureOptions options);

  const MixtureOptions& mixture_options() const { return options_; }
  int64_t components() const { return logits_.size(0); }
  /// Returns whether the parameters were assigned, initialized or trained. If so, EM resumes from them.
  bool is_initialized() const { return is_initialized_.item<bool>(); }

  /// The parameters over v: [components], [components, width] and [components, width, width].
  torch::Tensor weights() const { return logits_.softmax(0); }
  torch::Tensor means() const { return means_.view({components(), width()}); }
  torch::Tensor covariances() const;

  /// Returns a table [components, categories] for each categorical feature.
  std::vector<torch::Tensor> get_category_probabilities() const;
  /// Sets the parameters, with any component count, and makes categories uniform. Reads only the entries of
  /// `covariances` that the covariance type stores.
  void assign(const torch::Tensor& weights, const torch::Tensor& means, const torch::Tensor& covariances);

  int64_t count_free_parameters() const;

  /// Returns the Bayesian information criterion of the last EM run, if there was one.
  std::optional<double> bic() const;

  int64_t noise_features() const override { return features() + 1; }
  ModelTraits get_traits() const override;
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  friend class EmSearch;
  friend class Reweighted;

  int64_t width() const { return context() + reals_.size(0); }
  MixtureRows to_mixture_rows(const torch::Tensor& x, const torch::Tensor& context) const;
  /// Returns log p(row, k) as [rows, components].
  static torch::Tensor log_joint(const Gaussians& gaussians, const MixtureRows& rows);
  /// Merges the real features in `v` with `categorical` into [..., features].
  torch::Tensor merge_features(const torch::Tensor& v, const torch::Tensor& categorical) const;
  /// Returns the categorical features of `observed`, with NaNs sampled from the components `choice`.
  torch::Tensor draw_categories(const torch::Tensor& tables, const torch::Tensor& observed,
                                const torch::Tensor& choice, const torch::Tensor& noise) const;

  Gaussians get_gaussians() const;
  void set_gaussians(const Gaussians& gaussians);

  torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const override;
  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const override;
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  int64_t get_latent_width() const override { return components(); }
  bool can_decode() const override { return false; }
  torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const override;
  torch::Tensor do_impute(const torch::Tensor& x, const torch::Tensor& context,
                          const torch::Tensor& noise) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  MixtureOptions options_;
  // Parameters are 1-D to exempt them from weight decay. `log_diagonals_` and `lower_` define the whiteners.
  torch::Tensor logits_, means_, log_diagonals_, lower_;
  torch::Tensor category_logits_;
  std::vector<int64_t> category_counts_;
  torch::Tensor reals_, categoricals_, order_;  // `order_` maps these two index lists to feature order
  torch::Tensor is_initialized_;
  torch::Tensor fit_statistics_;  // the row count and mean log-density of the last EM run
};

}  // namespace dgm
