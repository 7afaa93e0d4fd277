#pragma once

// Records the formulas of src/ir/formulas as Programs. The context of each is the network outputs that it
// takes.

#include "ir/program.h"

namespace dgm::c_export {

/// Returns a program that applies `map` to one feature, and appends the log-determinant.
Program record_map(const Map& map, Direction direction);
/// Returns a program that applies one map of `stack` to `features` values, and appends the log-determinant.
Program record_vector_map(const Stack& stack, Direction direction, int features);
/// Returns a program for the log-density of one feature.
Program record_score(const Score& score);
Program record_activation(Activation activation);

}  // namespace dgm::c_export
