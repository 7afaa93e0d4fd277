#include "dgm/core/options.h"

#include <algorithm>

#include "core/checks.h"
#include "core/text.h"

namespace dgm {
namespace {

constexpr size_t kMaxListSize = 64;

OptionValue parse_setting(const Option& option, std::string_view text) {
  const auto check_range = [&]<class T>(T value) {
    check_between(option.name, value, static_cast<T>(option.min_value), static_cast<T>(option.max_value));
    return value;
  };
  if (std::holds_alternative<int64_t>(option.value))
    return std::ranges::contains(option.choices, to_lower(trim(text)))
               ? 0
               : check_range(parse_integer(option.name, text));
  if (std::holds_alternative<double>(option.value)) return check_range(parse_real(option.name, text));
  if (std::holds_alternative<std::string>(option.value)) {
    if (option.choices.empty()) return std::string(trim(text));
    std::string choice = to_lower(trim(text));
    if (!std::ranges::contains(option.choices, choice)) fail_unknown(option.name, text, option.choices);
    return choice;
  }
  std::vector<int64_t> list;
  for (const std::string& entry : split_list(text))
    list.push_back(check_range(parse_integer(option.name, entry)));
  if (list.size() > kMaxListSize)
    fail<UsageError>("{} must have at most {} entries, but has {}", option.name, kMaxListSize, list.size());
  return list;
}

}  // namespace

Option Option::integer(std::string name, int64_t value, int64_t min_value, int64_t max_value,
                       std::string help) {
  return {std::move(name), value, std::move(help), static_cast<double>(min_value),
          static_cast<double>(max_value)};
}

Option Option::auto_integer(std::string name, int64_t max_value, std::string help) {
  return {std::move(name), int64_t{0}, std::move(help), 1, static_cast<double>(max_value), {"auto"}};
}

Option Option::real(std::string name, double value, double min_value, double max_value, std::string help) {
  return {std::move(name), value, std::move(help), min_value, max_value};
}

Option Option::integers(std::string name, std::vector<int64_t> value, int64_t min_value, int64_t max_value,
                        std::string help) {
  return {std::move(name), std::move(value), std::move(help), static_cast<double>(min_value),
          static_cast<double>(max_value)};
}

Option Option::choice(std::string name, std::string value, std::vector<std::string> choices,
                      std::string help) {
  return {std::move(name), std::move(value), std::move(help), 0, 0, std::move(choices)};
}

Option Option::string(std::string name, std::string value, std::string help) {
  return {std::move(name), std::move(value), std::move(help)};
}

std::string Option::describe_type() const {
  if (std::holds_alternative<std::string>(value))
    return choices.empty() ? "text" : fmt::to_string(fmt::join(choices, " | "));
  const char* kind = std::holds_alternative<int64_t>(value)  ? "integer"
                     : std::holds_alternative<double>(value) ? "number"
                                                             : "integers";
  return fmt::format("{}, {} to {}{}", kind, min_value, max_value, choices.empty() ? "" : ", or auto");
}

std::string Option::format_value() const {
  if (is_auto()) return "auto";
  return std::visit(
      []<class T>(const T& alternative) {
        if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          return fmt::to_string(fmt::join(alternative, ","));
        } else {
          return fmt::to_string(alternative);
        }
      },
      value);
}

Options::Options(std::vector<Option> declared, const Settings& settings) : options_(std::move(declared)) {
  for (const auto& [name, text] : settings) set(name, text);
}

bool Options::has(std::string_view name) const {
  return std::ranges::contains(options_, name, &Option::name);
}

void Options::set(std::string_view name, std::string_view text) {
  Option& option = options_[find_index(name)];
  option.value = parse_setting(option, text);
}

size_t Options::find_index(std::string_view name) const {
  std::vector<std::string> names;
  for (const Option& option : options_) {
    if (option.name == name) return names.size();
    names.push_back(option.name);
  }
  fail_unknown("model option", name, names);
}

}  // namespace dgm
