#pragma once

// Quoting and formula escaping of CSV cells.

#include <string>
#include <string_view>

namespace dgm {

/// Appends `text` to `line` as a CSV cell, with a leading apostrophe if a spreadsheet would evaluate it.
void append_text_cell(std::string_view text, std::string& line);

/// Appends `cell`, which comes from delimited text, to `line` without escaping it twice.
void append_copied_cell(std::string_view cell, std::string& line);

/// Removes the apostrophe that `append_text_cell` adds.
std::string_view unescape_formula(std::string_view cell);

/// Appends `text` to `line` in double quotes, doubling any embedded quotes.
void append_quoted(std::string_view text, std::string& line);

}  // namespace dgm
