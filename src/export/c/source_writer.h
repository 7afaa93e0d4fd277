#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>

namespace dgm::c_export {

/// Formats `value` as a C expression of type double that reads back exactly.
std::string format_literal(double value);

/// Replaces each identifier of the C `text` that is a key of `replacements`.
std::string replace_identifiers(std::string_view text,
                                const std::map<std::string, std::string, std::less<>>& replacements);

/// Collects the static definitions of a C source file, each before its first use. Equal definitions share a
/// name.
class SourceWriter {
 public:
  SourceWriter();

  /// These define a constant array, and return its name.
  std::string define_array(std::span<const double> values);
  std::string define_array(std::span<const float> values);
  std::string define_array(std::span<const int64_t> values);

  struct Function {
    std::string prefix;  ///< Of the name.
    std::string parameters;
    std::string body;         ///< May call the functions of row_ops-inl.h and kernels.c.
    int64_t local_count = 0;  ///< The number of doubles in its local arrays.
    bool may_inline = false;
  };
  /// Defines a function that returns void, and returns its name.
  std::string define_function(const Function& function);

  /// Returns the bytes of local arrays in the deepest call of the function `name`.
  int64_t get_stack_size(const std::string& name) const { return stack_sizes_.at(name); }
  const std::string& get_text() const { return text_; }

 private:
  /// Appends `declaration`, the name and `definition`, unless that repeats an earlier call. Returns the name.
  std::string define(std::string_view declaration, std::string_view prefix, std::string_view definition);
  /// Defines the kernels that `text` calls, and returns the largest stack size of its callees.
  int64_t define_callees(std::string_view text);

  std::string text_;
  std::map<std::string, std::string, std::less<>> pending_kernels_;  // by name
  std::unordered_map<std::string, std::string> names_;               // by definition
  std::map<std::string, int64_t, std::less<>> stack_sizes_;
};

}  // namespace dgm::c_export
