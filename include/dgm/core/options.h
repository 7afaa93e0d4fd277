#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace dgm {

using OptionValue = std::variant<int64_t, double, std::string, std::vector<int64_t>>;

/// A model option. The default `value` determines its type.
struct Option {
  std::string name;
  OptionValue value;
  std::string help;
  double min_value = 0;  ///< The bounds of a number or of each list entry.
  double max_value = 0;
  std::vector<std::string> choices = {};

  /// Declares an integer in [`min_value`, `max_value`] with the default `value`.
  static Option integer(std::string name, int64_t value, int64_t min_value, int64_t max_value,
                        std::string help);
  /// Declares an integer in [1, `max_value`] or "auto", which is the default and is stored as 0.
  static Option auto_integer(std::string name, int64_t max_value, std::string help);
  /// Declares a real number in [`min_value`, `max_value`].
  static Option real(std::string name, double value, double min_value, double max_value, std::string help);
  /// Declares a list of integers in [`min_value`, `max_value`].
  static Option integers(std::string name, std::vector<int64_t> value, int64_t min_value, int64_t max_value,
                         std::string help);
  /// Declares a string from `choices`.
  static Option choice(std::string name, std::string value, std::vector<std::string> choices,
                       std::string help);
  /// Declares an unrestricted string.
  static Option string(std::string name, std::string value, std::string help);

  /// Returns the type and range, such as "integer, 2 to 256".
  std::string describe_type() const;

  bool is_auto() const { return !choices.empty() && value == OptionValue(int64_t{0}); }

  /// Returns `value` in command-line syntax.
  std::string format_value() const;
};

/// Unparsed values by option name: {{"hidden", "64,64"}, {"bins", "12"}}.
using Settings = std::map<std::string, std::string>;

/// A model's declared options, each holding its default or a validated setting.
class Options {
 public:
  Options() = default;

  /// Applies `settings` to `declared`. Throws UsageError for an unknown name or an invalid value.
  Options(std::vector<Option> declared, const Settings& settings);

  /// Typed accessors for the value of option `name`.
  int64_t integer(std::string_view name) const { return std::get<int64_t>(find(name).value); }
  double real(std::string_view name) const { return std::get<double>(find(name).value); }
  const std::string& choice(std::string_view name) const { return std::get<std::string>(find(name).value); }
  const std::vector<int64_t>& integers(std::string_view name) const {
    return std::get<std::vector<int64_t>>(find(name).value);
  }

  /// Returns option `name` as an `Enum`. Its choices must be in enumerator order.
  template <class Enum>
  Enum get_enum(std::string_view name) const {
    const std::vector<std::string>& choices = find(name).choices;
    return static_cast<Enum>(std::ranges::find(choices, choice(name)) - choices.begin());
  }

  bool has(std::string_view name) const;
  /// Parses `text` into option `name`. Throws UsageError if it is invalid.
  void set(std::string_view name, std::string_view text);

  const std::vector<Option>& all() const { return options_; }

 private:
  const Option& find(std::string_view name) const { return options_[find_index(name)]; }
  size_t find_index(std::string_view name) const;

  std::vector<Option> options_;
};

}  // namespace dgm
