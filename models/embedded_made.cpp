#include "dgm/factorized/embedded_made.h"

#include "spec_helpers.h"

namespace dgm::models {

ModelSpec make_embedded_made_spec() {
  return make_embedded_spec<EmbeddedMade>(
      "embedded-made", "made over embeddings, for mixed columns and for cells that copy other cells", 256);
}

}  // namespace dgm::models
