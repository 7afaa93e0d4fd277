#pragma once

#include "dgm/factorized/embedded_model.h"

namespace dgm {

/// One network for p(any feature | any subset of the others), trained on random subsets of each row (Uria,
/// Murray and Larochelle 2014). A NaN is neither an input nor a target, so it learns from incomplete rows,
/// and conditions and imputes without importance sampling.
///
/// The density is the product of its conditionals in one order, and takes a pass for each cell. The
/// conditionals for other orders agree with that density only as far as training makes them.
class AnyOrder : public EmbeddedModel, public Imputable, public Predictable {
 public:
  static constexpr Abilities kAbilities = {
      .categories = true, .evidence = true, .terms = true, .missing = true};

  /// `components` is the number of Gaussians of each real feature. `options.hidden` starts with the width of
  /// the embedding.
  explicit AnyOrder(Variables variables, int64_t components = 12,
                    NetworkOptions options = {{192, 192, 192}, Activation::kSilu});

  ModelTraits get_traits() const override {
    return {.abilities = kAbilities, .batch_factor = 2, .shards_batches = true};
  }

  /// Scores the cells of a random subset given the other cells. Its mean estimates the log-density, averaged
  /// over orders.
  torch::Tensor training_score(const torch::Tensor& x, const torch::Tensor& context,
                               const TrainingStep& step) const override;

  void check_state() const override;

 private:
  std::vector<int64_t> get_cell_order() const override;
  void fit_cell_order(const torch::Tensor& x) override;

  torch::Tensor compute_ordered_terms(const torch::Tensor& x, const torch::Tensor& context) const override;
  WeightedDraws draw_block(const torch::Tensor& x, const torch::Tensor& noise,
                           const torch::Tensor& context) const override;
  std::vector<WeightedValues> predict_missing(const torch::Tensor& x,
                                              const torch::Tensor& context) const override;
  CellScorer make_cell_scorer(const torch::Tensor& x, const torch::Tensor& context,
                              int64_t first_feature) const override;
  torch::Tensor do_impute(const torch::Tensor& x, const torch::Tensor& context,
                          const torch::Tensor& noise) const override;
  std::shared_ptr<Module> do_rebuild() const override {
    return std::make_shared<AnyOrder>(variables(), components(), network_options());
  }

  torch::Tensor cell_order_;
  torch::Tensor first_features_;  // of each cell
  torch::Tensor feature_cells_;   // the cell of each feature
};

}  // namespace dgm
