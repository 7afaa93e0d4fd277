#include "core/text.h"

#include <cmath>

#include "core/checks.h"

namespace dgm {

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string> split_list(std::string_view text, char separator) {
  std::vector<std::string> parts;
  if (trim(text).empty()) return parts;
  for (size_t begin = 0; begin <= text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    parts.emplace_back(trim(text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return parts;
}

std::string format_count(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

double parse_real(std::string_view name, std::string_view text) {
  const auto value = parse_number<double>(trim(text));
  if (!value || !std::isfinite(*value)) fail<UsageError>("{} must be a number, but is '{}'", name, text);
  return *value;
}

int64_t parse_integer(std::string_view name, std::string_view text) {
  if (const auto integer = parse_number<int64_t>(trim(text))) return *integer;
  const auto value = parse_number<double>(trim(text));
  if (!value || *value != std::round(*value) || std::abs(*value) > 0x1p53) {
    fail<UsageError>("{} must be an integer, but is '{}'", name, text);
  }
  return static_cast<int64_t>(*value);
}

}  // namespace dgm
