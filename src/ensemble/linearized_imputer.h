#pragma once

#include "dgm/bijections/standardize.h"
#include "dgm/distributions/model_wrapper.h"

namespace dgm {

/// Applies `linearizer` to `x` [rows, features] in its dtype, and keeps NaN. A NaN adds nothing to the
/// log-determinant.
Mapped linearize_features(const Standardize& linearizer, Direction direction, const torch::Tensor& x);

/// Presents a model of linearized features, which marginalizes missing values, as one of the original
/// features. Its point estimates are means in the linearized units.
class LinearizedImputer : public ModelWrapper, public Conditionable, public Imputable {
 public:
  LinearizedImputer(const std::shared_ptr<Model>& model, std::shared_ptr<Standardize> linearizer)
      : ModelWrapper(model->variables()),
        model_(add_child("model", model)),
        linearizer_(std::move(linearizer)) {}

  ModelTraits get_traits() const override { return {.abilities = model_->abilities()}; }

 private:
  Model& get_wrapped() const override { return *model_; }
  /// Applies the linearizer to `x` [..., features], and keeps NaN.
  torch::Tensor map_features(Direction direction, const torch::Tensor& x) const;

  torch::Tensor compute_score(const torch::Tensor& x, const torch::Tensor& context,
                              Scorer score) const override;
  torch::Tensor do_from_noise(const torch::Tensor& noise, const torch::Tensor& context) const override;
  WeightedDraws do_weighted_from_noise(const Query& query, const torch::Tensor& noise,
                                       const torch::Tensor& context) const override {
    return complete_query(query, noise, context);
  }
  WeightedDraws do_complete(const torch::Tensor& x, const torch::Tensor& noise,
                            const torch::Tensor& context) const override;
  torch::Tensor do_impute(const torch::Tensor& x, const torch::Tensor& context,
                          const torch::Tensor& noise) const override;

  std::shared_ptr<Model> model_;
  std::shared_ptr<Standardize> linearizer_;
};

}  // namespace dgm
