// Includes all formulas, which are templates over the number type N. Each back end includes this file inside
// its own namespace after defining arithmetic on its number type, so there is no include guard.
//
// Each map defines `forward` and `inverse`. An elementwise map takes the input and an array of coefficients:
// the network's outputs for that feature or, for a spline, the bin that the back end selected. A vector map
// takes the feature count and the inputs that its MapSignature lists.

#include "ir/formulas/qualifiers.h"

/// The result of a vector map: the coefficient of each basis vector in y - x, and the log-determinant.
template <class N, size_t kVectors>
struct Displacement {
  std::array<N, kVectors> coefficients;
  N log_det;
};

#include "ir/formulas/common-inl.h"

#include "ir/formulas/activation-inl.h"
#include "ir/formulas/elementwise-inl.h"
#include "ir/formulas/planar-inl.h"
#include "ir/formulas/radial-inl.h"
#include "ir/formulas/spline-inl.h"

#include "ir/formulas/scores-inl.h"

/// Dispatches to `forward` or `inverse` according to `kDirection`.
template <Direction kDirection, class Formula, class... Arguments>
DGM_HOST_DEVICE auto evaluate(const Formula& map, const Arguments&... arguments) {
  if constexpr (kDirection == Direction::kForward) {
    return forward(map, arguments...);
  } else {
    return inverse(map, arguments...);
  }
}
