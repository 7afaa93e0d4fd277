#include "cli/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#define CXXOPTS_NO_REGEX  // std::regex would take most of this file's build time
#include <cxxopts.hpp>

#include "core/checks.h"
#include "core/text.h"

namespace dgm::cli {
namespace {

std::string format_flag(const std::string& flag) { return (flag.size() == 1 ? "-" : "--") + flag; }

[[noreturn]] void fail_unknown_flag(const Command& command, const std::string& token) {
  std::vector<std::string> known_flags;
  for (const Flag& flag : command.flags) known_flags.push_back(format_flag(flag.name));
  fail<UsageError>("{} has no option '{}'; {}", command.name, token, suggest_name(token, known_flags));
}

/// Converts the config file entry `value` to its command-line string.
std::string to_argument_string(const nlohmann::json& value) {
  const auto format_scalar = [](const nlohmann::json& entry) {
    if (entry.is_structured())
      fail<UsageError>("config file: values are nested too deeply; expected a scalar or a list");
    return entry.is_string() ? entry.get<std::string>() : entry.dump();
  };
  if (!value.is_array()) return format_scalar(value);
  std::vector<std::string> entries;
  for (const nlohmann::json& entry : value) entries.push_back(format_scalar(entry));
  return fmt::to_string(fmt::join(entries, ","));
}

}  // namespace

const std::map<std::string, bool>& get_boolean_choices() {
  static const std::map<std::string, bool> values = {{"yes", true},    {"no", false}, {"true", true},
                                                     {"false", false}, {"1", true},   {"0", false}};
  return values;
}

std::string Command::format_usage() const { return fmt::format("dgm {} {}", name, fmt::join(operands, " ")); }

std::string Command::format_help() const {
  std::string text = fmt::format("{} [OPTIONS]\n\n{}\n\n", format_usage(), summary);
  for (const Flag& flag : flags)
    text += fmt::format("  {:<24} {}\n", format_flag(flag.name) + " " + flag.value, flag.help);
  return text;
}

Arguments::Arguments(const Command& command, std::span<const char* const> tokens) {
  cxxopts::Options parser(command.name);
  parser.allow_unrecognised_options();
  for (const Flag& flag : command.flags) {
    parser.add_options()(flag.name, "",
                         flag.value.empty() ? cxxopts::value<bool>() : cxxopts::value<std::string>());
  }
  const auto options_end = std::ranges::find(tokens, std::string_view("--"));
  try {
    const cxxopts::ParseResult parsed =
        parser.parse(static_cast<int>(options_end - tokens.begin()), tokens.data());
    for (const cxxopts::KeyValue& argument : parsed.arguments()) {
      if (argument.value().starts_with("--"))
        fail<UsageError>("{} requires a value", format_flag(argument.key()));
      values_[argument.key()].push_back(argument.value());
    }
    operands_ = parsed.unmatched();
  } catch (const cxxopts::exceptions::exception& error) {
    throw UsageError(error.what());
  }
  for (const std::string& token : operands_) {
    if (token.size() > 1 && token.starts_with('-'))
      fail_unknown_flag(command, token.substr(0, token.find('=')));
  }
  if (options_end != tokens.end()) operands_.insert(operands_.end(), options_end + 1, tokens.end());

  const auto required_count =
      std::ranges::count_if(command.operands, [](const auto& name) { return !name.starts_with('['); });
  if (std::ssize(operands_) < required_count)
    fail<UsageError>("{} is missing; usage: {}", command.operands[operands_.size()], command.format_usage());
  if (operands_.size() > command.operands.size()) {
    fail<UsageError>("unexpected argument '{}'; usage: {}", operands_[command.operands.size()],
                     command.format_usage());
  }
  if (const auto path = get_string("config")) load_config(command, *path);
  inputs_ = operands_;
  for (const Flag& flag : command.flags) {
    if (!has(flag.name)) continue;
    if (flag.is_input) inputs_.push_back(*get_string(flag.name));
    if (flag.value.empty() && !*parse_choice<bool>(*this, flag.name, get_boolean_choices()))
      values_.erase(flag.name);
  }
}

void Arguments::load_config(const Command& command, const std::string& path) {
  std::ifstream file(path);
  if (!file) fail("cannot read {}: {}", path, std::generic_category().message(errno));
  nlohmann::json config;
  try {
    config = nlohmann::json::parse(file, nullptr, true, /*ignore_comments=*/true);
  } catch (const std::exception& error) {
    fail<UsageError>("{} is not valid JSON: {}", path, error.what());
  }
  if (!config.is_object()) fail<UsageError>("{} must contain a JSON object of options", path);
  for (const auto& [key, value] : config.items()) {
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    if (!std::ranges::contains(command.flags, name, &Flag::name))
      fail_unknown_flag(command, format_flag(name));
    if (value.is_object()) {
      for (const auto& [entry, setting] : value.items())
        values_[name].insert(values_[name].begin(), entry + "=" + to_argument_string(setting));
    } else if (!has(name) && !value.is_null() && (value != false || name == "header")) {
      values_[name] = {to_argument_string(value)};
    }
  }
}

std::span<const std::string> Arguments::get_values(const std::string& flag) const {
  const auto found = values_.find(flag);
  return found != values_.end() ? found->second : std::span<const std::string>();
}

std::optional<std::string> Arguments::get_string(const std::string& flag) const {
  return get_values(flag).empty() ? std::nullopt : std::optional(get_values(flag).back());
}

std::optional<int64_t> Arguments::get_integer(const std::string& flag) const {
  const auto argument = get_string(flag);
  return argument ? std::optional(parse_integer(format_flag(flag), *argument)) : std::nullopt;
}

std::optional<double> Arguments::get_real(const std::string& flag) const {
  const auto argument = get_string(flag);
  return argument ? std::optional(parse_real(format_flag(flag), *argument)) : std::nullopt;
}

std::vector<std::string> Arguments::get_list(const std::string& flag) const {
  std::vector<std::string> entries;
  for (const std::string& value : get_values(flag)) entries.append_range(split_list(value));
  return entries;
}

std::map<std::string, std::string> Arguments::get_pairs(const std::string& flag) const {
  std::map<std::string, std::string> entries;
  for (const std::string_view pair : get_values(flag)) {
    const size_t equals = pair.find('=');
    if (equals == std::string_view::npos)
      fail<UsageError>("{}: expected NAME=VALUE, got '{}'", format_flag(flag), pair);
    entries[std::string(trim(pair.substr(0, equals)))] = trim(pair.substr(equals + 1));
  }
  return entries;
}

}  // namespace dgm::cli
