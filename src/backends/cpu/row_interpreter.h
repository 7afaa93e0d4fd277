#pragma once

#include "ir/program.h"

namespace dgm {

/// Returns a function that runs `program` on one row in private memory, without allocating or locking. Its
/// output is valid until the next call.
std::move_only_function<Values(Values input, Values context)> compile_for_row(Program program);

}  // namespace dgm
