#include "tables/csv/fields.h"

#include <algorithm>

#include "core/text.h"

namespace dgm {
namespace {

size_t skip_padding(std::string_view text, size_t offset, const Dialect& dialect) {
  while (offset < text.size() && dialect.is_padding(text[offset])) ++offset;
  return offset;
}

size_t find_field_end(std::string_view text, size_t offset, const Dialect& dialect) {
  while (offset < text.size() && !is_line_end(text[offset]) && !dialect.is_separator(text[offset])) ++offset;
  return offset;
}

}  // namespace

std::string Field::get_content(std::string_view text) const {
  if (form != Form::kQuoted) return std::string(trim(text.substr(begin, end - begin)));
  std::string content;
  for (size_t i = begin + 1; i < closing_quote; i += text[i] == '"' ? 2 : 1) content += text[i];
  return std::string(trim(content));
}

Field scan_field(std::string_view text, size_t offset, const Dialect& dialect) {
  const size_t begin = skip_padding(text, offset, dialect);
  if (!dialect.quoting || begin == text.size() || text[begin] != '"')
    return {Field::Form::kUnquoted, begin, find_field_end(text, begin, dialect)};

  size_t closing = text.find('"', begin + 1);
  while (closing != std::string_view::npos && text.substr(closing).starts_with("\"\""))
    closing = text.find('"', closing + 2);
  if (closing != std::string_view::npos) {
    const size_t end = find_field_end(text, closing + 1, dialect);
    if (skip_padding(text, closing + 1, dialect) >= end) return {Field::Form::kQuoted, begin, end, closing};
    if (find_line_end(text, begin) > closing) return {Field::Form::kLiteralQuotes, begin, end, closing};
  }
  return {Field::Form::kUnclosedQuote, begin, find_field_end(text, begin, dialect), closing};
}

size_t find_next_field(std::string_view text, const Field& field, const Dialect& dialect) {
  const size_t separator = dialect.delimiter == ' ' ? skip_padding(text, field.end, dialect) : field.end;
  if (separator == text.size() || is_line_end(text[separator])) return std::string_view::npos;
  return dialect.delimiter == ' ' ? separator : separator + 1;
}

size_t find_line_end(std::string_view text, size_t offset) {
  return std::ranges::find_if(text.substr(offset), is_line_end) - text.begin();
}

size_t find_next_line(std::string_view text, size_t offset) {
  const size_t end = find_line_end(text, offset);
  return std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
}

int64_t count_line_ends(std::string_view text) {
  const char end = text.contains('\n') ? '\n' : '\r';
  int64_t count = 0;
  for (size_t offset = text.find(end); offset != std::string_view::npos; offset = text.find(end, offset + 1))
    ++count;
  return count;
}

}  // namespace dgm
