#include "export/c/source_writer.h"

#include <fmt/format.h>

#include <cmath>
#include <ranges>

namespace dgm::c_export {
namespace {

#pragma GCC diagnostic push
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wc23-extensions"
#else
#pragma GCC diagnostic ignored "-Wc++26-extensions"
#endif
constexpr char kKernelSource[] = {
#embed "../../ir/row_ops-inl.h"
    , '\n',
#embed "kernels.c"
    , '\0'};
#pragma GCC diagnostic pop

constexpr std::string_view kPreamble = R"(#include <math.h>

/* Inlining every call would slow the compiler, and enlarge the stack frames. */
#ifdef __GNUC__
#define NOINLINE __attribute__((noinline))
#else
#define NOINLINE
#endif
)";

/// Splits `text` into identifiers or numbers, and single other characters.
auto split_tokens(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return text | std::views::chunk_by([=](char a, char b) { return is_word(a) && is_word(b); }) |
         std::views::transform([](const auto& token) { return std::string_view(token); });
}

template <class T>
std::string format_element(T value) {
  if constexpr (std::integral<T>) {
    return fmt::to_string(value);
  } else {
    if (!std::isfinite(value)) return std::isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
    std::string digits = fmt::to_string(value);
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    return std::same_as<T, float> ? digits + "f" : digits;
  }
}

/// Formats the declarator and initializer of an array. C has no empty arrays.
template <class T>
std::string format_array(std::span<const T> values) {
  constexpr size_t kLineElements = 8;
  std::string text =
      fmt::format("[{}] = {{{}", std::max<size_t>(values.size(), 1), values.empty() ? "0" : "");
  for (size_t i = 0; i < values.size(); ++i)
    text.append(i % kLineElements == 0 ? "\n  " : " ").append(format_element(values[i])).push_back(',');
  return text + "};\n";
}

std::string indent_lines(std::string_view body) {
  std::string text;
  size_t depth = 1;
  for (const auto& range : std::views::split(body, '\n')) {
    const std::string_view line(range);
    if (line.empty()) continue;
    if (line.starts_with('}')) --depth;
    text.append(2 * depth, ' ').append(line).push_back('\n');
    if (line.ends_with('{')) ++depth;
  }
  return text;
}

}  // namespace

std::string format_literal(double value) {
  return std::signbit(value) ? "(" + format_element(value) + ")" : format_element(value);
}

std::string replace_identifiers(std::string_view text,
                                const std::map<std::string, std::string, std::less<>>& replacements) {
  std::string result;
  for (const std::string_view token : split_tokens(text)) {
    const auto found = replacements.find(token);
    result += found != replacements.end() ? found->second : token;
  }
  return result;
}

SourceWriter::SourceWriter() : text_(kPreamble) {
  for (const auto& range : std::views::split(std::string_view(kKernelSource), std::string_view("\n\n"))) {
    const std::string_view kernel(range);
    if (!kernel.contains("static ")) continue;
    const size_t end = kernel.find('(', kernel.find("static "));
    const size_t begin = kernel.rfind(' ', end) + 1;
    pending_kernels_.emplace(kernel.substr(begin, end - begin),
                             replace_identifiers(kernel, {{"static", "static NOINLINE"}}));
  }
  pending_kernels_["run_double_layer"] = replace_identifiers(
      pending_kernels_.at("run_float_layer"), {{"float", "double"}, {"run_float_layer", "run_double_layer"}});
}

std::string SourceWriter::define_array(std::span<const double> values) {
  return define("static const double", "constants", format_array(values));
}
std::string SourceWriter::define_array(std::span<const float> values) {
  return define("static const float", "weights", format_array(values));
}
std::string SourceWriter::define_array(std::span<const int64_t> values) {
  return define("static const long", "indices", format_array(values));
}

std::string SourceWriter::define_function(const Function& function) {
  const int64_t callee_size = define_callees(function.body);
  std::string name = define(function.may_inline ? "static void" : "static NOINLINE void", function.prefix,
                            fmt::format("({}) {{\n{}}}\n", function.parameters, indent_lines(function.body)));
  stack_sizes_[name] = callee_size + function.local_count * int64_t{sizeof(double)};
  return name;
}

std::string SourceWriter::define(std::string_view declaration, std::string_view prefix,
                                 std::string_view definition) {
  const auto [entry, is_new] = names_.try_emplace(fmt::format("{} {}", prefix, definition),
                                                  fmt::format("{}_{}", prefix, names_.size()));
  if (is_new) text_ += fmt::format("\n{} {}{}", declaration, entry->second, definition);
  return entry->second;
}

int64_t SourceWriter::define_callees(std::string_view text) {
  int64_t stack_size = 0;
  for (const std::string_view token : split_tokens(text)) {
    if (const auto callee = stack_sizes_.find(token); callee != stack_sizes_.end()) {
      stack_size = std::max(stack_size, callee->second);
    } else if (const auto kernel = pending_kernels_.find(token); kernel != pending_kernels_.end()) {
      const std::string definition = std::move(pending_kernels_.extract(kernel).mapped());
      define_callees(definition);
      text_ += "\n" + definition + "\n";
    }
  }
  return stack_size;
}

}  // namespace dgm::c_export
