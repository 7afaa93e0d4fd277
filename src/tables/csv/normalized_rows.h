// Rewrites delimited text as strict CSV. Arrow's parser does not support comments, padding or runs of spaces,
// and it merges rows at an unpaired quote.
#pragma once

#include "tables/csv/layout.h"

namespace dgm {

/// How a column's cells are quoted. R quotes every label, and writes a missing one as a bare NA.
struct QuoteUsage {
  bool has_quoted_cell = false, has_unquoted_label = false, has_quoted_na = false;

  bool marks_na_as_missing() const { return has_quoted_cell && !has_unquoted_label && !has_quoted_na; }
};

struct NormalizedRows {
  std::string_view source;  ///< The prefix of the input that consists of complete rows.
  std::optional<std::string> rewritten = {};
  std::vector<int64_t> comment_lines = {};           ///< Line numbers of removed comments.
  std::vector<int64_t> row_like_comment_lines = {};  ///< Line numbers of comments that resemble rows.
  std::vector<QuoteUsage> quote_usage = {};          ///< Per column; empty if the text has no quotes.

  std::string_view get_text() const { return rewritten ? *rewritten : source; }
};

/// Normalizes `text`, which starts at `layout.body_line` and, if `is_last`, extends to the end of the file.
/// Throws at a quote that would merge rows.
NormalizedRows normalize_rows(const std::string& name, std::string_view text, bool is_last,
                              const Layout& layout);

}  // namespace dgm
