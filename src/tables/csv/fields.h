#pragma once

// Field and line scanning for delimited text.

#include <string>
#include <string_view>

namespace dgm {

struct Dialect {
  char delimiter = ',';  ///< A space matches any run of spaces and tabs.
  bool quoting = true;

  bool is_separator(char c) const { return c == delimiter || (delimiter == ' ' && c == '\t'); }
  bool is_padding(char c) const { return (c == ' ' || c == '\t') && (delimiter == ' ' || c != delimiter); }
};

inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }

struct Field {
  enum class Form : std::uint8_t {
    kUnquoted,
    kQuoted,
    kLiteralQuotes,  ///< Text follows the closing quote on the same line, as in "Big" Ben.
    kUnclosedQuote,  ///< No closing quote terminates the field; `end` is computed as if unquoted.
  };

  Form form;
  size_t begin;  ///< The offset after any leading padding.
  size_t end;    ///< The offset of the separator or line end.
  /// If the field starts with a quote, the offset of the next unescaped quote, or npos.
  size_t closing_quote = std::string_view::npos;

  /// Returns the cell without its quotes and padding.
  std::string get_content(std::string_view text) const;
};

Field scan_field(std::string_view text, size_t offset, const Dialect& dialect);

/// Returns the offset of the field after `field` in the same record, or npos if it is the last.
size_t find_next_field(std::string_view text, const Field& field, const Dialect& dialect);

/// Returns the offset of the first line end from `offset` on, or the size of `text`.
size_t find_line_end(std::string_view text, size_t offset);
/// Returns the offset of the line after the one that contains `offset`, or the size of `text`.
size_t find_next_line(std::string_view text, size_t offset);
int64_t count_line_ends(std::string_view text);

}  // namespace dgm
