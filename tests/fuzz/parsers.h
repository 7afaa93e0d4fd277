#pragma once

#include <string>

namespace dgm::test {

/// Parses `bytes` as `kind` ("model", "table" or "graph") and exercises the result. Returns the message of a
/// dgm::Error, or "" on success. Other exceptions propagate.
std::string try_parse(std::string_view kind, std::string bytes);

}  // namespace dgm::test
