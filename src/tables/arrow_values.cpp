#include "tables/arrow_values.h"

#include <arrow/api.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>

#include <cmath>

#include "core/tensors.h"
#include "tables/arrow_result.h"

namespace dgm {
namespace {

ArrowArray cast_unchecked(const ArrowArray& array, const ArrowType& type) {
  return unwrap_result(arrow::compute::Cast(*array, type, arrow::compute::CastOptions::Unsafe()));
}

ArrowArray make_double_array(const torch::Tensor& values) {
  arrow::DoubleBuilder builder;
  check_status(builder.Reserve(values.numel()));
  for (const double value : to_vector(values))
    std::isnan(value) ? builder.UnsafeAppendNull() : builder.UnsafeAppend(value);
  return unwrap_result(builder.Finish());
}

ArrowArray make_integer_array(const torch::Tensor& values, const ArrowType& type) {
  const bool is_signed = arrow::is_signed_integer(type->id());
  const double limit = std::ldexp(1, type->bit_width() - (is_signed ? 1 : 0));
  return cast_unchecked(
      make_double_array(values.round().clamp(is_signed ? -limit : 0, std::floor(std::nextafter(limit, 0)))),
      type);
}

/// Converts `values` from the units of `clock` to ticks of the temporal `type`.
torch::Tensor convert_to_ticks(const torch::Tensor& values, Clock clock, const arrow::DataType& type) {
  if (type.id() == arrow::Type::DURATION) {
    const int exponent =
        is_duration(clock) ? std::to_underlying(get_duration_clock(type)) - std::to_underlying(clock) : 0;
    return values * std::pow(1000, exponent);
  }
  std::vector<double> converted = to_vector(values);
  for (double& value : converted) value = convert_to_seconds(value, clock);
  const torch::Tensor seconds = to_tensor(converted);
  if (type.id() == arrow::Type::DATE32) return (seconds / kSecondsPerDay).floor();
  if (type.id() == arrow::Type::DATE64) return (seconds / kSecondsPerDay).floor() * (1000 * kSecondsPerDay);
  if (type.id() == arrow::Type::TIMESTAMP)
    return seconds *
           std::pow(1000, std::to_underlying(static_cast<const arrow::TimestampType&>(type).unit()));
  const double ticks_per_second =
      std::pow(1000, std::to_underlying(static_cast<const arrow::TimeType&>(type).unit()));
  return (seconds * ticks_per_second).round().remainder(kSecondsPerDay * ticks_per_second);
}

}  // namespace

ArrowType get_value_type(const ArrowType& type) {
  if (type->id() == arrow::Type::DICTIONARY)
    return get_value_type(static_cast<const arrow::DictionaryType&>(*type).value_type());
  if (type->id() != arrow::Type::EXTENSION) return type;
  const auto& extension = static_cast<const arrow::ExtensionType&>(*type);
  return extension.extension_name() == "arrow.uuid" ? type : get_value_type(extension.storage_type());
}

ArrowArray decode_array(const ArrowArray& array) {
  if (array->type() == get_value_type(array->type())) return array;
  if (array->type_id() == arrow::Type::EXTENSION)
    return decode_array(static_cast<const arrow::ExtensionArray&>(*array).storage());
  const auto& encoded = static_cast<const arrow::DictionaryArray&>(*array);
  return decode_array(unwrap_result(arrow::compute::Take(*encoded.dictionary(), *encoded.indices())));
}

bool is_numeric_like(const arrow::DataType& type) {
  const arrow::Type::type id = type.id();
  return arrow::is_numeric(id) || arrow::is_decimal(id) || id == arrow::Type::BOOL ||
         id == arrow::Type::DURATION || id == arrow::Type::NA;
}

void read_doubles(const ArrowArray& array, double* values) {
  ArrowArray source =
      array->type_id() == arrow::Type::DURATION ? unwrap_result(array->View(arrow::int64())) : array;
  // Parse decimals as text, because Arrow's decimal-to-double cast is not correctly rounded.
  if (arrow::is_decimal(source->type_id())) source = cast_unchecked(source, arrow::large_utf8());
  const ArrowArray doubles = cast_unchecked(source, arrow::float64());
  for (const auto cell : static_cast<const arrow::DoubleArray&>(*doubles))
    *values++ = cell.value_or(std::nan(""));
}

Clock get_duration_clock(const arrow::DataType& type) {
  if (type.id() != arrow::Type::DURATION) return Clock::kNone;
  return static_cast<Clock>(std::to_underlying(Clock::kSeconds) +
                            static_cast<const arrow::DurationType&>(type).unit());
}

ArrowType get_output_type(Clock clock) {
  constexpr auto kMicro = arrow::TimeUnit::MICRO;
  if (is_duration(clock))
    return arrow::duration(
        static_cast<arrow::TimeUnit::type>(std::to_underlying(clock) - std::to_underlying(Clock::kSeconds)));
  if (clock == Clock::kNone) return arrow::float64();
  if (clock == Clock::kDate || clock == Clock::kMonth) return arrow::date32();
  if (clock == Clock::kTimeOfDay) return arrow::time64(kMicro);
  return arrow::timestamp(kMicro, clock == Clock::kUtc ? "UTC" : "");
}

ArrowArray make_value_array(const torch::Tensor& values, Clock clock, const ArrowType& type) {
  if (arrow::is_temporal(type->id()) || type->id() == arrow::Type::DURATION) {
    const ArrowType storage = type->bit_width() == 32 ? arrow::int32() : arrow::int64();
    return unwrap_result(make_integer_array(convert_to_ticks(values, clock, *type), storage)->View(type));
  }
  if (arrow::is_integer(type->id())) return make_integer_array(values, type);
  if (type->id() == arrow::Type::BOOL)
    return cast_unchecked(make_double_array(values.clamp(0, 1).round()), type);
  if (!arrow::is_decimal(type->id())) return cast_unchecked(make_double_array(values), type);
  const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
  const double limit = std::pow(10, decimal.precision() - decimal.scale()) *
                       (1 - std::pow(10, -std::min(decimal.precision(), 15)));
  return unwrap_result(arrow::compute::Cast(*make_double_array(values.clamp(-limit, limit)), type));
}

ArrowArray make_string_array(const std::vector<std::string>& cells) {
  arrow::StringBuilder builder;
  for (const std::string& cell : cells)
    check_status(cell.empty() ? builder.AppendNull() : builder.Append(cell));
  return unwrap_result(builder.Finish());
}

ArrowArray take_elements(const ArrowArray& array, const torch::Tensor& indices) {
  // Take has no kernel for view types.
  if (arrow::is_binary_view_like(array->type_id()))
    return cast_unchecked(take_elements(cast_unchecked(array, arrow::large_binary()), indices),
                          array->type());
  const std::vector<int64_t> positions = to_indices(indices);
  return unwrap_result(
      arrow::compute::Take(*array, arrow::Int64Array(std::ssize(positions), arrow::Buffer::Wrap(positions))));
}

}  // namespace dgm
