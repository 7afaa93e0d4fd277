#pragma once

#include "export/c/source_writer.h"
#include "ir/program.h"

namespace dgm::c_export {

/// Defines a function (begin, end, copy, inputs, units) that runs the stages [begin, end) of a network, as
/// ops::RunNetwork does, and returns its name. `units` holds all levels, one after another.
std::string define_network(SourceWriter& source, const NetworkLayout& layout,
                           std::span<const torch::Tensor> weights);

/// Defines a function of kRowParameters that runs `sequence`, as ops::RunLayers does, and returns its name.
std::string define_sequence(SourceWriter& source, const Program::Sequence& sequence);

}  // namespace dgm::c_export
