#include "dgm/factorized/any_order.h"

#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_any_order_spec() {
  return make_embedded_spec<AnyOrder>("any-order",
                                      "one network for any column given any subset of the others", 192);
}

}  // namespace dgm::models
