#include "tables/csv/cells.h"

#include "core/text.h"
#include "tables/number_cells.h"

namespace dgm {
namespace {

bool has_formula_prefix(std::string_view text) {
  const size_t first = text.find_first_not_of("' ");
  return first != std::string_view::npos && std::string_view("=+-@\t\r").contains(text[first]);
}

bool is_formula(std::string_view text) {
  return has_formula_prefix(text) && !text.starts_with('\'') && trim(text).size() > 1 &&
         !parse_number<double>(text) && !is_formatted_number(text);
}

bool is_formula_escaped(std::string_view cell) {
  return cell.starts_with('\'') && has_formula_prefix(cell) && !parse_number<double>(cell.substr(1));
}

void append_cell(std::string_view text, bool needs_escape, std::string& line) {
  if (needs_escape) return append_cell("'" + std::string(text), false, line);
  const auto is_special = [](char c) {
    return c == ',' || c == ';' || c == '\t' || c == '"' || c == '\r' || c == '\n';
  };
  // An unquoted leading # would start a comment.
  if (std::ranges::any_of(text, is_special) || trim(text).starts_with('#')) return append_quoted(text, line);
  line += text;
}

}  // namespace

void append_text_cell(std::string_view text, std::string& line) {
  append_cell(text, is_formula(text) || is_formula_escaped(text), line);
}

void append_copied_cell(std::string_view cell, std::string& line) {
  append_cell(cell, is_formula(cell), line);
}

std::string_view unescape_formula(std::string_view cell) {
  return is_formula_escaped(cell) ? cell.substr(1) : cell;
}

void append_quoted(std::string_view text, std::string& line) {
  line += '"';
  for (const char c : text) line.append(c == '"' ? 2 : 1, c);
  line += '"';
}

}  // namespace dgm
