#pragma once

#include "dgm/columns/calibration.h"
#include "dgm/columns/column_map.h"
#include "dgm/core/learning_curve.h"
#include "dgm/distributions/model_wrapper.h"
#include "dgm/factorized/bayes_net.h"

namespace dgm {

/// A model of a table's columns in their original units: a registered model behind a ColumnMap. Arguments and
/// results are float64 for any weight dtype. A text cell is the index of its label in the schema.
class TableModel : public ModelWrapper,
                   public Lowerable,
                   public Encodable,
                   public Conditionable,
                   public Imputable,
                   public Factorizable {
 public:
  /// Builds the inner model from `recipe` for the columns of `schema`.
  TableModel(Schema schema, const Recipe& recipe);

  const Schema& schema() const { return schema_; }
  const Model& inner() const { return *inner_; }
  Model& inner() { return *inner_; }
  const ColumnMap& columns() const { return *columns_; }

  /// The learning curve of each model that was trained. Saved with the model.
  std::vector<LearningCurve> history;
  /// Set by `train`, and saved with the model.
  std::optional<Calibration> calibration;
  /// A client's own entries, which are saved with the model. The Python package stores a table's dtypes here.
  std::map<std::string, std::string> attributes;

  /// Returns a view of `inner`, another model of the same features, that shares the column transforms.
  /// Returns null if `inner` is null.
  std::shared_ptr<TableModel> make_view(const std::shared_ptr<Model>& inner) const;

  /// Returns a view that accepts evidence on any column, through Reweighted if the inner model does not. A
  /// conditional model needs representative `contexts` [rows, context].
  std::shared_ptr<TableModel> conditionable(const torch::Tensor& contexts = {}) const;

  /// Returns a view for many calls of `impute`: over the inner model's imputer, or else `conditionable`.
  std::shared_ptr<TableModel> make_imputation_view(const torch::Tensor& contexts = {}) const;

  /// Returns a view that samples from the posterior that the inner model provides, or null if it has none.
  std::shared_ptr<TableModel> make_posterior_view() const;

  /// The imputed rows [rows, features] and each row's effective sample size, which is infinite if exact.
  struct Imputation {
    torch::Tensor x, effective_draws;
  };
  /// Runs `impute` on `x` [rows, features], and also returns the effective sample sizes.
  Imputation impute_with_diagnostics(const torch::Tensor& x, const torch::Tensor& context = {},
                                     const torch::Tensor& noise = {}) const;

  /// The inner model's inputs, and the log-determinant [rows] of the column transforms.
  struct InnerRows {
    torch::Tensor x, context, log_det;
  };

  /// Encodes `x` and `context` for the inner model. `jitter` is from ColumnMap::draw_jitter, or undefined.
  InnerRows encode_inner_rows(const torch::Tensor& x, const torch::Tensor& context,
                              const Mapped& jitter = {}) const;

  /// Converts `values` by column index to values of the inner model's features. Throws UsageError for a value
  /// outside its column's support. `shift` is as in ColumnMap::encode.
  std::map<int64_t, double> encode_values(const std::map<int64_t, double>& values,
                                          const torch::Tensor& shift = {}) const;

  /// Returns the log-density [rows] of the cells of `x` [rows, features] that are not NaN. It is exact for
  /// `gmm`, and otherwise estimated by importance sampling. For many calls, make them on a `conditionable`
  /// view.
  torch::Tensor compute_observed_log_prob(const torch::Tensor& x, const torch::Tensor& context = {}) const;

  /// Returns the model of which cells are missing, or null if no column `has_missing_values`. Its features
  /// are those columns' indicators, and its context is `make_missingness_rows` of complete rows.
  Model* missingness() const { return missingness_.get(); }

  /// Returns that model's rows for the mask `is_missing` [rows, features] and the inner model's complete
  /// `rows`.
  InnerRows make_missingness_rows(const torch::Tensor& is_missing, const InnerRows& rows) const;

  /// Draws a mask [rows, features] of the cells of complete rows `x` that would be missing. It leaves each
  /// row at least one cell.
  torch::Tensor sample_missing_cells(const torch::Tensor& x, const torch::Tensor& context,
                                     const Generator& generator) const;

  /// Draws random contexts [rows, context] on the scale of the training data.
  torch::Tensor sample_contexts(int64_t rows, const at::Generator& generator) const;
  /// Fits only the column transforms to `x` and `context`, which is the first step of `initialize`.
  void initialize_columns(const torch::Tensor& x, const torch::Tensor& context);

  /// Returns a mask [rows, features + context] of the cells outside their column's support.
  torch::Tensor find_impossible_cells(const torch::Tensor& x, const torch::Tensor& context = {}) const;

  /// A feature or context entry of the inner model: a column, or the indicator of one of its categories. In a
  /// linear model, an unbounded column equals center + scale × node.
  struct Node {
    int64_t column;
    int64_t category = 0;
    double center = 0, scale = 1;
    bool is_real = false;
  };

  /// Returns the feature nodes followed by the context nodes.
  std::vector<Node> get_nodes() const;

  /// Returns the equations of a linear Bayesian network in the original units, with columns as nodes.
  std::vector<BayesNet::Equation> get_equations() const;

  torch::TensorOptions value_options() const override { return tensor_options().dtype(torch::kDouble); }
  ModelTraits get_traits() const override;
  void initialize(const torch::Tensor& x, const torch::Tensor& context) override;

 private:
  Model& get_wrapped() const override { return *inner_; }
  int64_t get_latent_width() const override { return inner_->latent_features(); }
  bool can_decode() const override { return inner_->supports_decode(); }
  ir::Value lower_log_prob(const ir::Value& x, const ir::Value& context) const override;
  ir::Value lower_from_noise(const ir::Value& noise, const ir::Value& context) const override;
  torch::Tensor compute_score(const torch::Tensor& x, const torch::Tensor& context,
                              Scorer score) const override;

  /// Wraps `inner`, and shares the column transforms of `other`.
  TableModel(const TableModel& other, const std::shared_ptr<Model>& inner);

  /// Returns the inner model's features for `x`, with NaN for missing or impossible cells.
  torch::Tensor encode_observed(const torch::Tensor& x) const;
  /// Imputes `x` by the inner model alone, given its encoded `context`, without regard to the relations.
  torch::Tensor impute_directly(const torch::Tensor& x, const torch::Tensor& context,
                                const torch::Tensor& noise) const;
  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const override;
  torch::Tensor do_log_prob_by_feature(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const override;
  torch::Tensor do_encode(const torch::Tensor& x, const torch::Tensor& context) const override;
  torch::Tensor do_decode(const torch::Tensor& z, const torch::Tensor& context) const override;
  torch::Tensor do_impute(const torch::Tensor& x, const torch::Tensor& context,
                          const torch::Tensor& noise) const override;
  std::shared_ptr<Module> do_rebuild() const override;

  /// The encoded context, and a mask [rows] of impossible contexts, undefined if all are possible.
  template <class N>
  struct BasicContext {
    N inner, impossible;

    /// Returns `result` [rows, ...], with `fill` in the rows whose context is impossible.
    N mask_rows(const N& result, double fill) const {
      if (!impossible.defined()) return result;
      if constexpr (std::same_as<N, torch::Tensor>) {
        if (result.dim() == 2) return result.masked_fill(impossible.unsqueeze(1), fill);
      }
      return result.masked_fill(impossible, fill);
    }
  };
  using Context = BasicContext<torch::Tensor>;

  void add_missingness_model();
  torch::Tensor find_children(const torch::Tensor& mask) const;
  template <class N>
  BasicContext<N> encode_context(const N& context) const;
  WeightedDraws sample_inner(const Query& query, const torch::Tensor& noise,
                             const torch::Tensor& context) const;

  Schema schema_;
  std::vector<int64_t> context_categories_;
  std::shared_ptr<Model> inner_, missingness_;
  torch::Tensor incomplete_columns_;  // indices; undefined without `missingness_`
  std::shared_ptr<ColumnMap> columns_, context_columns_;
};

/// Returns the inner model if `model` is a TableModel, and otherwise `model`.
template <std::derived_from<Model> M>
auto& get_inner_model(M& model) {
  auto* table = model.template as<TableModel>();
  return table != nullptr ? table->inner() : model;
}

}  // namespace dgm
