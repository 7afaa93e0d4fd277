#pragma once

#include "dgm/factorized/factorized.h"
#include "dgm/nn/masked_network.h"

namespace dgm {

/// MADE (Germain, Gregor, Murray and Larochelle 2015): one masked network conditions each feature on all
/// earlier ones. Without hidden layers it is the fully visible belief network. Sampling takes one pass.
class Made : public Factorized {
 public:
  /// `real` is the conditional of real features, and must not be linear.
  explicit Made(Variables variables, Conditional real = Conditional::mixture(10),
                NetworkOptions options = {});
  ModelTraits get_traits() const override {
    return {.graph_support = restrict_to_exact_type(GraphSupport::kFull)};
  }
  bool lower_to_terms(const torch::Tensor& x, const torch::Tensor& context,
                      std::vector<LayerTerm>& terms) const override;

 private:
  void lower_factors(LayerSequence& sequence) const override;
  void traverse_features(const torch::Tensor& inputs, const DrawCallback& draw) const override;
  void lower_traversal(std::span<const ir::Value> inputs, const RowDrawCallback& draw) const override;
  std::vector<torch::Tensor> get_output_biases() const override;
  std::shared_ptr<Module> do_rebuild() const override;

  NetworkOptions options_;
  std::shared_ptr<MaskedNetwork> network_;
  std::shared_ptr<const Factors> factors_;
  torch::Tensor indices_;
};

}  // namespace dgm
