#pragma once

#include <string>
#include <string_view>

namespace dgm {

/// Returns UTF-8 `text` in Normalization Form C. Invalid UTF-8 is returned unchanged.
std::string normalize_unicode(std::string_view text);

/// Returns a key for `text` that ignores letter case, Unicode compatibility forms and a trailing period.
std::string make_match_key(std::string_view text);

}  // namespace dgm
