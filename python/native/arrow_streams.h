#pragma once

// Tables cross to and from Python through the Arrow C stream interface, without a copy.

#include <nanobind/nanobind.h>

#include "dgm/tables/table.h"

namespace dgm::python {

/// Returns the table of `object`, which has the method `__arrow_c_stream__`.
std::unique_ptr<Table> import_table(nanobind::handle object);

/// Returns `table`, which must be backed by Arrow, as the result of `__arrow_c_stream__`.
nanobind::capsule export_table(const Table& table);

}  // namespace dgm::python
