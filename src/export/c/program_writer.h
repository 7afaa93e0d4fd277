#pragma once

#include "export/c/source_writer.h"
#include "ir/program.h"

namespace dgm::c_export {

/// The parameters of the function of a Program or of a LayerSequence.
constexpr const char* kRowParameters = "const double* input, const double* context, double* result";

/// Defines a function of kRowParameters that runs `program`, and returns its name, which starts with
/// `prefix`. `result` may be `input`.
std::string define_program(SourceWriter& source, const std::string& prefix, const Program& program);

}  // namespace dgm::c_export
