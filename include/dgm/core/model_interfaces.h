#pragma once

// The optional interfaces of a Model. Its public methods validate their arguments and pass them to these as
// matrices in the model's dtype.

#include "dgm/core/model.h"

namespace dgm {

struct LayerSequence;
struct LayerTerm;
namespace ir {
class Value;
}

/// A model that can lower itself to the IR.
class Lowerable {
 public:
  virtual ~Lowerable() = default;
  /// Records `log_prob` or `from_noise` of one row in the Program under construction.
  virtual ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const = 0;
  virtual ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const = 0;
  /// Appends layers whose log-determinants sum to `log_prob` to `sequence`. Returns false if unsupported.
  virtual bool lower_to_layers(LayerSequence& /*sequence*/) const { return false; }
  /// Appends terms that sum to `log_prob` of `x` and `context`, and whose inputs depend on no parameter, so
  /// that a training step needs no autograd. Returns false if unsupported. The default is `lower_to_layers`.
  virtual bool lower_to_terms(const torch::Tensor& x, const torch::Tensor& context,
                              std::vector<LayerTerm>& terms) const;
};

/// Implements Model::encode and Model::decode.
class Encodable {
 public:
  virtual ~Encodable() = default;
  virtual int64_t get_latent_width() const = 0;
  virtual bool can_decode() const { return get_latent_width() > 0; }
  virtual torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const = 0;
  virtual torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const = 0;
};

/// Implements Model::weighted_from_noise and Model::complete.
class Conditionable {
 public:
  virtual ~Conditionable() = default;
  virtual WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                               const torch::Tensor& context) const = 0;
  virtual WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                                    const torch::Tensor& context) const = 0;
};

/// Implements Model::impute.
class Imputable {
 public:
  virtual ~Imputable() = default;
  virtual torch::Tensor do_impute(const torch::Tensor& x, const torch::Tensor& context,
                                  const torch::Tensor& noise) const = 0;
};

/// A discrete approximation of one feature's distribution, in each of the rows with indices `rows`.
struct WeightedValues {
  torch::Tensor rows;
  torch::Tensor values, weights;  ///< [rows, nodes]. The nodes of a categorical feature are its categories.
};

/// A model that computes the marginal distributions of missing values without sampling.
class Predictable {
 public:
  virtual ~Predictable() = default;
  /// Returns each feature's distribution in the rows of `x` where it is NaN, given the row's observed values.
  /// That of a gated feature is also conditional on its presence.
  virtual std::vector<WeightedValues> predict_missing(const torch::Tensor& x,
                                                      const torch::Tensor& context) const = 0;

  /// Returns the log-density [count] of `values` [count, cell width] in the rows with indices `rows` [count].
  using CellScorer = std::function<torch::Tensor(const torch::Tensor& rows, const torch::Tensor& values)>;
  /// Returns the density of one cell, given the observed values of `x`. The cell is NaN in `x`, and is
  /// `first_feature` and any feature that it gates.
  virtual CellScorer make_cell_scorer(const torch::Tensor& x, const torch::Tensor& context,
                                      int64_t first_feature) const = 0;
};

/// A conditional model that has a slower but more accurate way to sample than its own density.
class PosteriorProvider {
 public:
  virtual ~PosteriorProvider() = default;
  /// Returns a model of the same features that samples in that way, or null if there is none.
  virtual std::shared_ptr<Model> get_posterior() const = 0;
};

/// A model that leaves imputation to another model of the same features.
class ImputerProvider {
 public:
  virtual ~ImputerProvider() = default;
  /// Returns that model, which has Abilities::missing and needs no more noise, or null if there is none.
  virtual std::shared_ptr<Model> get_imputer() const = 0;
  /// Returns the density without the imputer's part of it, or null if that leaves nothing.
  virtual std::shared_ptr<Model> get_complement() const = 0;
};

/// Returns the imputer that `model` provides, or null.
inline std::shared_ptr<Model> find_imputer(const Model& model) {
  const auto* provider = model.get_interface<ImputerProvider>();
  return provider != nullptr ? provider->get_imputer() : nullptr;
}

/// A model with a fast approximation of `log_prob`, for importance weights that are averaged over many draws.
class DrawScorer {
 public:
  virtual ~DrawScorer() = default;
  /// Estimates `log_prob` [rows, draws] of `x` [rows, draws, features], where the draws of a row complete the
  /// same evidence. `context` is [rows, draws, context].
  virtual torch::Tensor estimate_log_prob(const torch::Tensor& x, const torch::Tensor& context) const = 0;
};

/// A model with a sparsity prior on its weights.
class Penalized {
 public:
  virtual ~Penalized() = default;
  /// Returns a scalar that gradient descent adds to the mean loss, divided by the square root of the row
  /// count.
  virtual torch::Tensor compute_penalty() const = 0;
};

/// Implements Model::log_prob_by_feature.
class Factorizable {
 public:
  virtual ~Factorizable() = default;
  virtual torch::Tensor do_log_prob_by_feature(const torch::Tensor& x,
                                               const torch::Tensor& context) const = 0;
};

}  // namespace dgm
