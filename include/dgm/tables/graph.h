#pragma once

#include <string>
#include <vector>

#include "dgm/core/variables.h"

namespace dgm {

/// Reads the edges in `path`: `parent -> child` lines or a DOT digraph. Nodes are indices into `names`,
/// matched by NameIndex. Throws an Error with the line number and closest match for an unknown name.
std::vector<Edge> read_graph(const std::string& path, const std::vector<std::string>& names);

}  // namespace dgm
