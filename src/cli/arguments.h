#pragma once

#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <vector>

#include "core/checks.h"
#include "core/text.h"

namespace dgm::cli {

struct Flag {
  std::string name;
  std::string value;  ///< The value's placeholder in help text; empty for a boolean flag.
  std::string help;
  bool is_input = false;  ///< Whether the value is an input file path.
};

using Flags = std::vector<Flag>;

inline Flags operator+(Flags first, const Flags& second) {
  first.append_range(second);
  return first;
}

class Arguments;

struct Command {
  std::string name;
  std::vector<std::string> operands;  ///< Such as "MODEL"; an optional one is in brackets.
  std::string summary;
  Flags flags;
  std::function<void(const Arguments&)> run;
  bool is_distributed = false;  ///< Whether the command runs collectively on all MPI ranks.

  std::string format_usage() const;
  std::string format_help() const;
};

/// A command's parsed arguments. Invalid arguments throw UsageError.
class Arguments {
 public:
  /// Parses `tokens`, whose first element is the command name. Command-line flags override a --config file.
  Arguments(const Command& command, std::span<const char* const> tokens);

  const std::vector<std::string>& operands() const { return operands_; }
  /// Returns the operands and the values of the input file flags.
  const std::vector<std::string>& inputs() const { return inputs_; }
  bool has(const std::string& flag) const { return values_.contains(flag); }

  /// Each returns the last value of `flag`, or nullopt if it is absent.
  std::optional<std::string> get_string(const std::string& flag) const;
  std::optional<int64_t> get_integer(const std::string& flag) const;
  std::optional<double> get_real(const std::string& flag) const;

  /// Returns all values of `flag`, in order.
  std::span<const std::string> get_values(const std::string& flag) const;

  /// Returns the comma-separated entries of all values of `flag`.
  std::vector<std::string> get_list(const std::string& flag) const;

  /// Returns the KEY=VALUE pairs of `flag`. The last value of a duplicate key is used.
  std::map<std::string, std::string> get_pairs(const std::string& flag) const;

 private:
  void load_config(const Command& command, const std::string& path);

  std::vector<std::string> operands_, inputs_;
  std::map<std::string, std::vector<std::string>> values_;
};

/// Returns the accepted spellings of boolean values.
const std::map<std::string, bool>& get_boolean_choices();

/// Returns the entry of `choices` named by the value of `flag`, or nullopt if `flag` is absent.
template <class T>
std::optional<T> parse_choice(const Arguments& arguments, const std::string& flag,
                              const std::map<std::string, T>& choices) {
  const auto text = arguments.get_string(flag);
  if (!text) return std::nullopt;
  if (const auto found = choices.find(to_lower(*text)); found != choices.end()) return found->second;
  const auto names = std::views::keys(choices);
  fail_unknown("--" + flag, *text, {names.begin(), names.end()});
}

}  // namespace dgm::cli
