#include "dgm/bijections/inverted.h"

#include "ir/builder.h"

namespace dgm {

BasicMapped<ir::Value> Inverted::lower_row(Direction direction, const ir::Value& x,
                                           const ir::Value& context) const {
  return inner_->lower_row(reverse_direction(direction), x, context);
}

}  // namespace dgm
