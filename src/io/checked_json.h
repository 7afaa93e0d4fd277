// Validating accessors for untrusted JSON from model files.
#pragma once

#include <nlohmann/json.hpp>

#include "core/checks.h"

namespace dgm {

/// Returns `json` as an integer. Rejects floating-point values, which nlohmann::json would cast unchecked.
inline int64_t get_json_integer(const nlohmann::json& json) {
  if (json.is_number_float()) fail("invalid header: expected an integer, got {}", json.get<double>());
  return json.get<int64_t>();
}

inline std::vector<int64_t> get_json_integers(const nlohmann::json& json) {
  std::vector<int64_t> numbers;
  for (const nlohmann::json& entry : json.get_ref<const nlohmann::json::array_t&>())
    numbers.push_back(get_json_integer(entry));
  return numbers;
}

inline nlohmann::json parse_header_json(std::string_view text) {
  constexpr int kMaxDepth = 8;
  return nlohmann::json::parse(text, [](int depth, auto /*event*/, auto& /*value*/) {
    if (depth > kMaxDepth) fail("header is nested too deeply: depth {} exceeds the limit", depth);
    return true;
  });
}

}  // namespace dgm
