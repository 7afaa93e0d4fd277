#include "support/allocations.h"

#include <cstdlib>
#include <new>

namespace {
thread_local int64_t allocation_count = 0;
}

int64_t dgm::test::get_allocation_count() { return allocation_count; }

// With inlining, the compiler would warn about malloc paired with operator delete.
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocation_count;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
