#pragma once

#include <cstdint>

namespace dgm::test {

/// Returns the number of operator new calls on this thread, which includes tensor and container allocations.
int64_t get_allocation_count();

}  // namespace dgm::test
