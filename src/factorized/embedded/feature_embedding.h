#pragma once

#include "dgm/core/module.h"
#include "dgm/core/variables.h"
#include "ir/builder.h"

namespace dgm {

/// The first layer of an EmbeddedModel: a sum of one vector for each feature that is not NaN, and a linear
/// map of the context. A category looks its vector up. A real value, which is a normal score, interpolates
/// between the vectors of two quantiles, and adds a linear term (Gorishniy, Rubachev and Babenko 2022).
class FeatureEmbedding : public Module {
 public:
  /// Feature i contributes only to the units from `first_units[i]` on, of `width` in all.
  FeatureEmbedding(const Variables& variables, int64_t width, const std::vector<int64_t>& first_units);

  /// Returns the vectors [tokens, width] that the other methods take, as a function of the parameters.
  torch::Tensor compute_table() const;

  /// Returns the sum [rows, width] for the values `x` [rows, count] of the features from `first` on.
  torch::Tensor embed_features(const torch::Tensor& table, const torch::Tensor& x, int64_t first = 0) const;
  ir::Value lower_feature(const torch::Tensor& table, const ir::Value& value, int64_t feature) const;

  /// Returns the bias [width] plus the term of `context`, which may be undefined.
  torch::Tensor embed_context(const torch::Tensor& context) const;
  ir::Value lower_context(const ir::Value& context) const;

  int64_t width() const { return bias_.size(0); }

 private:
  static constexpr int64_t kIntervals = 16;

  std::vector<int64_t> category_counts_, first_tokens_;
  torch::Tensor bias_, context_weight_;
  torch::Tensor category_vectors_;  // [categories of all features, width]
  torch::Tensor real_vectors_;      // [reals, tokens, width]: a base, each interval's increment, and a slope
  torch::Tensor basis_;             // maps those to the vector of each knot, followed by the slope
  torch::Tensor mask_;              // of the table; undefined if every feature feeds every unit
  torch::Tensor is_real_, first_token_, last_code_;  // [features]
};

}  // namespace dgm
