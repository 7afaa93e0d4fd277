#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dgm {

std::string to_lower(std::string_view text);

inline std::string_view trim(std::string_view text) {
  const auto is_space = [](char c) { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n'); };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

/// Splits `text` at `separator` and trims each part. Blank `text` has no parts.
std::vector<std::string> split_list(std::string_view text, char separator = ',');

/// Formats `count` with a pluralized `noun`: "1 row", "2 rows".
std::string format_count(int64_t count, std::string_view noun);

/// Parses all of `text` as a number, independently of the locale.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

/// Parses `text` as a finite number. Throws UsageError that names the option `name`.
double parse_real(std::string_view name, std::string_view text);

/// Parses `text` as an integer, such as 12 or 1e6. Throws UsageError that names the option `name`.
int64_t parse_integer(std::string_view name, std::string_view text);

}  // namespace dgm
