// The libFuzzer entry point. scripts/sanitize sets DGM_FUZZ to the input kind.

#include <cstdint>
#include <cstdlib>

#include "fuzz/parsers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  dgm::test::try_parse(std::getenv("DGM_FUZZ"), {data, data + size});
  return 0;
}
