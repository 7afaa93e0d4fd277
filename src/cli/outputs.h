#pragma once

// Parses and validates output paths.

#include "cli/arguments.h"

namespace dgm::cli {

Flag make_table_output_flag();

/// Returns the value of --out, or "" for standard output. Throws if it would overwrite an input.
std::string parse_output_path(const Arguments& arguments);

/// Returns the value of `flag`, or "". Throws if it is an input file or lies inside an input directory.
std::string parse_writable_path(const Arguments& arguments, const std::string& flag);

/// Returns `parse_output_path(arguments)`, after checking that a table can be written to it.
std::string parse_table_output_path(const Arguments& arguments, bool allows_images = false);

/// Returns the value of --out. Throws, naming `description`, if it is absent or has an extension that is not
/// in a non-empty `extensions`.
std::string parse_required_output_path(const Arguments& arguments, std::string_view description,
                                       const std::vector<std::string>& extensions = {});

}  // namespace dgm::cli
