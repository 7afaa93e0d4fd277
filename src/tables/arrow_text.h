#pragma once

#include "tables/arrow_values.h"

namespace dgm {

/// Formats `array` as text: zoned timestamps in UTC, durations in their own unit, nested values as JSON, and
/// invalid UTF-8 as hexadecimal. Nulls are preserved.
std::shared_ptr<arrow::LargeStringArray> format_array(const ArrowArray& array);

}  // namespace dgm
