#include "dgm/core/model_interfaces.h"
#include "dgm/ir/layer_sequence.h"

namespace dgm {

bool Lowerable::lower_to_terms(const torch::Tensor& x, const torch::Tensor& context,
                               std::vector<LayerTerm>& terms) const {
  return lower_to_layers(terms.emplace_back(LayerSequence(), x, context).sequence);
}

}  // namespace dgm
