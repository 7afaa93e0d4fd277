// Conversions between Arrow arrays and a model's float64 values.
#pragma once

#include <arrow/type_fwd.h>

#include "dgm/columns/schema.h"

namespace dgm {

using ArrowArray = std::shared_ptr<arrow::Array>;
using ArrowType = std::shared_ptr<arrow::DataType>;

/// Returns `type` with dictionary encoding and extension types other than UUID removed.
ArrowType get_value_type(const ArrowType& type);
/// Converts `array` to the type that `get_value_type` returns.
ArrowArray decode_array(const ArrowArray& array);

/// Returns whether `read_doubles` accepts `type`: a number, boolean, duration or null type.
bool is_numeric_like(const arrow::DataType& type);
/// Converts `array` to float64 in `values`, with NaN for null. Durations keep their unit.
void read_doubles(const ArrowArray& array, double* values);

Clock get_duration_clock(const arrow::DataType& type);
/// Returns the Arrow output type for `clock`.
ArrowType get_output_type(Clock clock);

/// Converts `values` [rows] from the units of `clock` to the nearest values of the numeric or temporal
/// `type`. NaN becomes null.
ArrowArray make_value_array(const torch::Tensor& values, Clock clock, const ArrowType& type);
/// Converts `cells` to an array, with null for empty strings.
ArrowArray make_string_array(const std::vector<std::string>& cells);

ArrowArray take_elements(const ArrowArray& array, const torch::Tensor& indices);

}  // namespace dgm
