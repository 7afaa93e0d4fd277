#pragma once

#include "dgm/core/model.h"

namespace dgm {

/// Returns a unique name for each of `members`: its model name, the options that differ among members of that
/// name (all if `list_all_options`), and "#1", "#2", ... to break remaining ties.
std::vector<std::string> make_member_names(const std::vector<std::shared_ptr<Model>>& members,
                                           bool list_all_options);

}  // namespace dgm
