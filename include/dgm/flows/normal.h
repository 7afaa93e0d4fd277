#pragma once

#include "dgm/bijections/linear.h"
#include "dgm/flows/flow.h"

namespace dgm {

/// A learnable N(mean, diag(deviation²)). If constructed from `features`, it is initialized from the data.
class DiagonalNormal : public Flow {
 public:
  explicit DiagonalNormal(int64_t features) : Flow(actnorm(features)) {}
  /// `mean` and `deviation` are [features].
  DiagonalNormal(const torch::Tensor& mean, const torch::Tensor& deviation);

  torch::Tensor mean() const { return get_map().offset(); }
  torch::Tensor deviation() const { return get_map().scale(); }
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  ActNorm& get_map() const { return static_cast<ActNorm&>(*bijection()); }
  std::shared_ptr<Module> do_rebuild() const override { return std::make_shared<DiagonalNormal>(features()); }
};

/// N(mean, covariance) with a learnable Cholesky factor. If constructed from `features`, it is initialized
/// from the data.
class FullNormal : public Flow {
 public:
  explicit FullNormal(int64_t features) : Flow(triangular(features)) {}
  /// `mean` is [features], and `covariance` is [features, features].
  FullNormal(const torch::Tensor& mean, const torch::Tensor& covariance);

  torch::Tensor mean() const { return get_map().offset(); }
  torch::Tensor covariance() const { return get_map().matrix().mm(get_map().matrix().t()); }
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }

 private:
  Triangular& get_map() const { return static_cast<Triangular&>(*bijection()); }
  std::shared_ptr<Module> do_rebuild() const override { return std::make_shared<FullNormal>(features()); }
};

}  // namespace dgm
