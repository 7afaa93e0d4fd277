#pragma once

// The public interface of an export. `name` is the prefix of its identifiers.

#include "dgm/core/model.h"

namespace dgm::c_export {

/// Returns a C identifier for the file name `stem`.
std::string make_identifier(std::string_view stem);

/// Returns the signatures of the two public functions.
std::array<std::string, 2> format_signatures(const std::string& name);

/// Returns the header, which lists the columns of `model`. A call needs `stack_size` bytes.
std::string format_header(const Model& model, const std::string& name, int64_t stack_size);

std::string format_fortran_module(const Model& model, const std::string& name);

}  // namespace dgm::c_export
