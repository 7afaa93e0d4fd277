#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "dgm/core/module.h"
#include "dgm/core/options.h"
#include "dgm/core/random.h"
#include "dgm/core/row_kernel.h"
#include "dgm/core/variables.h"

namespace dgm {

class Model;
class Trainer;

/// The optional capabilities of a model type.
struct Abilities {
  bool categories = false;  ///< Supports categorical and gated features.
  bool evidence = false;    ///< Supports conditioning on any features, and `complete`.
  bool terms = false;       ///< Supports `log_prob_by_feature`.
  bool missing = false;     ///< Marginalizes and imputes NaN features.
  bool levels = false;      ///< Accepts a probability in [0, 1] for a binary feature.
  bool graph = false;       ///< Supports a graph and interventions.
  bool gaussian = false;    ///< Correlates only real features, so bits and heaped values stay real.
};

/// Whether a training step on complete rows runs the same operators for every batch of one shape, and never
/// synchronizes with the device. A GPU can then replay the step as a graph.
enum class GraphSupport : std::uint8_t { kNone, kPreview, kFull };

/// The model properties that trainers and column transforms read.
struct ModelTraits {
  /// Read only for a model without a recipe; use Model::abilities.
  Abilities abilities = {};
  /// Whether the model is Gaussian in the user's units, so its columns may only be shifted and scaled.
  bool needs_affine_columns = false;
  /// The number of steps over which TrainingStep::kl_weight rises to 1.
  int64_t warmup_steps = 0;
  GraphSupport graph_support = GraphSupport::kNone;
  /// Multiplies the default batch size, for an objective that is noisier than the log-density.
  int64_t batch_factor = 1;
  /// Multiplies the default weight decay, for a model that overfits early.
  double weight_decay_factor = 1;
  /// Whether each CPU thread should differentiate its own shard of a batch, since a step has many small
  /// operators.
  bool shards_batches = false;
};

/// The numbers from `low` to `high`, inclusive.
struct Interval {
  double low = -HUGE_VAL, high = HUGE_VAL;

  bool contains(double value) const { return value >= low && value <= high; }
};

/// Values by feature index: `given` and `ranges` are conditioned on, and `intervened` are set by the
/// do-operator.
struct Query {
  std::map<int64_t, double> given = {};
  std::map<int64_t, double> intervened = {};
  std::map<int64_t, Interval> ranges = {};

  bool has_evidence() const { return !given.empty() || !ranges.empty(); }

  /// Returns a float64 row [1, `features`] with the `given` values, and NaN elsewhere.
  torch::Tensor make_given_row(int64_t features) const;
};

/// Samples `x` [..., features] with importance weights exp(`log_weight`).
struct WeightedDraws {
  torch::Tensor x, log_weight;
};

/// The per-step inputs of a stochastic or annealed `training_score`.
struct TrainingStep {
  Generator generator = {};
  double kl_weight = 1;  ///< Rises from 0 to 1 over the model's `warmup_steps`.
  /// The number of batch rows that lower and higher ranks score.
  int64_t rows_before = 0, rows_after = 0;

  /// Returns the global batch size, given the local `row_count`.
  int64_t get_batch_size(int64_t row_count) const { return rows_before + row_count + rows_after; }

  /// Returns the local `row_count` rows of `draw(batch_size)`, so the noise is independent of the sharding.
  torch::Tensor draw_noise(int64_t row_count, const std::function<torch::Tensor(int64_t)>& draw) const {
    return draw(get_batch_size(row_count)).narrow(0, rows_before, row_count);
  }
};

/// A factory for a registered model, with its name and validated options.
struct Recipe {
  using Builder = std::function<std::shared_ptr<Model>(const Variables&, const Options&)>;

  std::string model;
  Options options;
  Builder builder;
  Abilities abilities = {};
  const Trainer* trainer = nullptr;

  /// Returns a new model over `variables` that stores this recipe.
  std::shared_ptr<Model> build(const Variables& variables) const;
};

/// A probability density over `features` values, conditional on `context` values.
///
/// Arguments are [..., features] and [..., context]. Their leading dimensions broadcast, and they are
/// converted to the model's dtype and device. A subclass overrides the do_ methods, which receive matrices,
/// and may implement the interfaces of <dgm/core/model_interfaces.h>.
class Model : public Module {
 public:
  const Variables& variables() const { return variables_; }
  int64_t features() const { return variables_.features; }
  int64_t context() const { return variables_.context; }

  /// Returns the number of standard normal values per sample.
  virtual int64_t noise_features() const { return features(); }

  /// Returns the width of `encode`'s result, or 0 for a model that has no latent coordinates.
  int64_t latent_features() const;

  /// Returns whether the model supports `decode`.
  bool supports_decode() const;

  /// Override to declare non-default traits.
  virtual ModelTraits get_traits() const { return {}; }
  Abilities abilities() const { return recipe_ ? recipe_->abilities : get_traits().abilities; }

  /// Returns this model as `Interface`, or null if it does not implement it.
  template <class Interface>
  const Interface* get_interface() const {
    return dynamic_cast<const Interface*>(this);
  }

  /// Returns log p(`x` | `context`) [...] in nats. Differentiable.
  torch::Tensor log_prob(const torch::Tensor& x, const torch::Tensor& context = {}) const;

  /// Returns the terms log p(x_i | parents) [..., features] of `log_prob`. Requires Abilities::terms. A term
  /// may be NaN if a parent has probability 0.
  torch::Tensor log_prob_by_feature(const torch::Tensor& x, const torch::Tensor& context = {}) const;

  /// Returns samples [`n`, features], without gradients. `context` has one row or `n` rows.
  torch::Tensor sample(int64_t n, const torch::Tensor& context = {}, const Generator& generator = {}) const;

  /// Maps standard normal `noise` [..., noise_features] to samples [..., features]. Deterministic, and
  /// differentiable for a flow.
  torch::Tensor from_noise(const torch::Tensor& noise, const torch::Tensor& context = {}) const;

  /// Maps `noise` to weighted samples under `query`. <dgm/montecarlo/query.h> builds estimates from them.
  WeightedDraws weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                    const torch::Tensor& context = {}) const;

  /// Returns weighted samples [rows, draws, features] of the NaNs in `x` [rows, features], conditional on the
  /// observed values. `noise` is [rows, draws, noise_features].
  WeightedDraws complete(const torch::Tensor& x, const torch::Tensor& noise,
                         const torch::Tensor& context = {}) const;

  /// Maps `x` [..., features] to latent coordinates [..., latent_features].
  torch::Tensor encode(const torch::Tensor& x, const torch::Tensor& context = {}) const;
  /// Maps `z` [..., latent_features] to features [..., features].
  torch::Tensor decode(const torch::Tensor& z, const torch::Tensor& context = {}) const;

  /// Returns `x` with each NaN replaced by its conditional mean, or by a sample if `noise` is defined.
  torch::Tensor impute(const torch::Tensor& x, const torch::Tensor& context = {},
                       const torch::Tensor& noise = {}) const;

  /// Returns false if `log_prob` is an estimate.
  virtual bool is_exact() const { return true; }

  /// Returns the training objective [rows] for `x` [rows, features]: `log_prob` or a lower bound.
  virtual torch::Tensor training_score(const torch::Tensor& x, const torch::Tensor& context,
                                       const TrainingStep& /*step*/) const {
    return log_prob(x, context);
  }

  /// Runs data-dependent initialization on the training rows `x`. Only the first call has an effect, even
  /// across save and load.
  virtual void initialize(const torch::Tensor& /*x*/, const torch::Tensor& /*context*/) {}

  /// Returns a kernel for single rows, which must not outlive the model. The default calls the tensor
  /// methods. Evaluator uses an override in place of any lowering.
  virtual std::unique_ptr<RowKernel> row_kernel() const;

  /// Returns the recipe if the registry built this model. `save` requires one.
  const std::optional<Recipe>& recipe() const { return recipe_; }

  /// Rebuilds from the recipe if there is one, and otherwise calls `do_rebuild`.
  std::shared_ptr<Module> rebuild() const final;

 protected:
  explicit Model(Variables variables);
  Model(int64_t features, int64_t context) : Model(Variables{features, context}) {}

  virtual torch::Tensor do_log_prob(const torch::Tensor& x, const torch::Tensor& context) const = 0;
  virtual torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const = 0;
  virtual std::shared_ptr<Module> do_rebuild() const { return Module::rebuild(); }

  /// Returns `support`, or kNone for a subclass of the caller's class, whose overrides may do anything.
  template <class Self>
  GraphSupport restrict_to_exact_type(this const Self& self, GraphSupport support) {
    return typeid(self) == typeid(Self) ? support : GraphSupport::kNone;
  }

  /// Throws UsageError if a value of `query` is not one of its feature's categories, or overflows the dtype.
  void check_query_values(const Query& query) const;

  /// Implements `weighted_from_noise` through `complete`, for a model without interventions.
  WeightedDraws complete_query(const Query& query, const torch::Tensor& noise,
                               const torch::Tensor& context) const;

  /// Implements `complete` by one call of `draw(x, noise, context)`, whose arguments have a row for each
  /// draw.
  static WeightedDraws complete_by_rows(
      const torch::Tensor& x, const torch::Tensor& noise, const torch::Tensor& context,
      const std::function<WeightedDraws(const torch::Tensor&, const torch::Tensor&, const torch::Tensor&)>&
          draw);

  /// Returns `values` [..., features], with `fill` for each gated feature that is absent from `x`. N is a
  /// tensor or an ir::Value.
  template <class N>
  N mask_absent_features(const N& x, const N& values, double fill = 0) const {
    return gated_.defined() ? values.masked_fill((x.roll(1, -1) > 0) & gated_, fill) : values;
  }
  /// Returns the mask [features] of gated features, which is undefined if there are none.
  const torch::Tensor& gated_mask() const { return gated_; }

  /// Stores a fitted `value` for option `name`, if the model's recipe has that option.
  void set_recipe_option(std::string_view name, std::string_view value);

 private:
  friend struct Recipe;

  Variables variables_;
  torch::Tensor gated_;
  std::optional<Recipe> recipe_;
};

}  // namespace dgm
