#pragma once

#include <arrow/result.h>

#include "core/checks.h"

namespace dgm {

/// Throws an Error if `status` is a failure. The message includes the file `name`, if given.
inline void check_status(const arrow::Status& status, const std::string& source_name = {}) {
  if (status.ok()) return;
  if (source_name.empty()) fail("{}", status.message());
  fail("cannot read {}: {}", source_name, status.message());
}

template <class T>
T unwrap_result(arrow::Result<T> result, const std::string& source_name = {}) {
  check_status(result.status(), source_name);
  return std::move(result).ValueUnsafe();
}

}  // namespace dgm
