#include "tables/arrow_text.h"

#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/util/utf8.h>

#include <nlohmann/json.hpp>

#include "tables/arrow_result.h"

namespace dgm {
namespace {

using TextArray = std::shared_ptr<arrow::LargeStringArray>;

/// Returns `format(index)` for each non-null element of `array`.
TextArray format_elements(const arrow::Array& array, const std::function<std::string(int64_t)>& format) {
  arrow::LargeStringBuilder builder;
  for (int64_t i = 0; i < array.length(); ++i)
    check_status(array.IsNull(i) ? builder.AppendNull() : builder.Append(format(i)));
  return std::static_pointer_cast<arrow::LargeStringArray>(unwrap_result(builder.Finish()));
}

std::string format_hexadecimal(std::string_view bytes) {
  return fmt::format(
      "{:02x}", fmt::join(bytes | std::views::transform([](char c) { return static_cast<uint8_t>(c); }), ""));
}

TextArray format_uuids(const arrow::ExtensionArray& array) {
  const auto& bytes = static_cast<const arrow::FixedSizeBinaryArray&>(*array.storage());
  return format_elements(array, [&](int64_t i) {
    std::string text = format_hexadecimal(bytes.GetView(i));
    for (const size_t position : {20, 16, 12, 8}) text.insert(position, "-");
    return text;
  });
}

TextArray format_binary(const arrow::Array& array) {
  arrow::util::InitializeUTF8();
  const ArrowArray binary = unwrap_result(arrow::compute::Cast(array, arrow::large_binary()));
  return format_elements(array, [&](int64_t i) {
    const std::string_view bytes = static_cast<const arrow::LargeBinaryArray&>(*binary).GetView(i);
    return arrow::util::ValidateUTF8(bytes) && !bytes.contains('\0') ? std::string(bytes)
                                                                     : "0x" + format_hexadecimal(bytes);
  });
}

// Formats in UTC, because the local time would require the time zone database.
TextArray format_zoned_timestamps(const arrow::Array& array, arrow::TimeUnit::type unit) {
  const TextArray naive = format_array(unwrap_result(array.View(arrow::timestamp(unit))));
  return format_elements(array, [&](int64_t i) { return naive->GetString(i) + "Z"; });
}

std::vector<std::string> format_as_json(const ArrowArray& array) {
  const arrow::Type::type id = get_value_type(array->type())->id();
  const TextArray text = format_array(array);
  std::vector<std::string> values;
  for (const auto cell : *text) {
    const bool is_literal =
        arrow::is_nested(id) || id == arrow::Type::BOOL ||
        ((arrow::is_numeric(id) || arrow::is_decimal(id)) && cell && !cell->contains('n'));  // nan and inf
    values.push_back(
        !cell        ? "null"
        : is_literal ? std::string(*cell)
                     : nlohmann::json(*cell).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  return values;
}

template <class ListArray>
TextArray format_lists(const arrow::Array& array) {
  const auto& lists = static_cast<const ListArray&>(array);
  const std::vector<std::string> elements = format_as_json(unwrap_result(lists.Flatten()));
  size_t offset = 0;
  return format_elements(array, [&](int64_t i) {
    const std::span list_elements = std::span(elements).subspan(offset, lists.value_length(i));
    offset += list_elements.size();
    return fmt::format("[{}]", fmt::join(list_elements, ","));
  });
}

TextArray format_structs(const arrow::StructArray& array) {
  std::vector<std::string> texts(array.length());
  for (int field = 0; field < array.num_fields(); ++field) {
    const std::string key = format_as_json(make_string_array({array.type()->field(field)->name()})).front();
    for (auto&& [text, value] : std::views::zip(texts, format_as_json(array.field(field))))
      text += fmt::format("{}{}:{}", field > 0 ? "," : "", key, value);
  }
  return format_elements(array, [&](int64_t i) { return "{" + texts[i] + "}"; });
}

}  // namespace

std::shared_ptr<arrow::LargeStringArray> format_array(const ArrowArray& array) {
  const ArrowArray values = decode_array(array);
  switch (values->type_id()) {
    case arrow::Type::EXTENSION:
      return format_uuids(static_cast<const arrow::ExtensionArray&>(*values));
    case arrow::Type::BINARY:
    case arrow::Type::LARGE_BINARY:
    case arrow::Type::BINARY_VIEW:
    case arrow::Type::FIXED_SIZE_BINARY:
      return format_binary(*values);
    case arrow::Type::LIST:
    case arrow::Type::MAP:
      return format_lists<arrow::ListArray>(*values);
    case arrow::Type::LARGE_LIST:
      return format_lists<arrow::LargeListArray>(*values);
    case arrow::Type::FIXED_SIZE_LIST:
      return format_lists<arrow::FixedSizeListArray>(*values);
    case arrow::Type::STRUCT:
      return format_structs(static_cast<const arrow::StructArray&>(*values));
    case arrow::Type::TIMESTAMP:
      if (const auto& type = static_cast<const arrow::TimestampType&>(*values->type());
          !type.timezone().empty())
        return format_zoned_timestamps(*values, type.unit());
      [[fallthrough]];
    default:
      if (const auto text = arrow::compute::Cast(*values, arrow::large_utf8()); text.ok())
        return std::static_pointer_cast<arrow::LargeStringArray>(*text);
      return format_elements(*values,
                             [&](int64_t i) { return unwrap_result(values->GetScalar(i))->ToString(); });
  }
}

}  // namespace dgm
