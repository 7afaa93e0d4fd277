#pragma once

#include "dgm/factorized/embedded_model.h"

namespace dgm {

/// MADE over feature embeddings, with mixture components that can copy an earlier feature. One pass scores
/// all features in their given order. It conditions on evidence by likelihood weighting.
class EmbeddedMade : public EmbeddedModel {
 public:
  static constexpr Abilities kAbilities = {.categories = true, .evidence = true, .terms = true};

  /// `components` is the number of Gaussians of each real feature. `options.hidden` starts with the width of
  /// the embedding.
  explicit EmbeddedMade(Variables variables, int64_t components = 12,
                        NetworkOptions options = {{256, 256, 256}, Activation::kSilu})
      : EmbeddedModel(std::move(variables), components, std::move(options), /*is_masked=*/true) {}

  ModelTraits get_traits() const override {
    return {.abilities = kAbilities, .weight_decay_factor = 12, .shards_batches = true};
  }

 private:
  torch::Tensor compute_ordered_terms(const torch::Tensor& x, const torch::Tensor& context) const override;
  WeightedDraws draw_block(const torch::Tensor& x, const torch::Tensor& noise,
                           const torch::Tensor& context) const override;
  std::shared_ptr<Module> do_rebuild() const override {
    return std::make_shared<EmbeddedMade>(variables(), components(), network_options());
  }
};

}  // namespace dgm
