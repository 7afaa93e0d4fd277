#pragma once

#include "dgm/api/fitted_model.h"

namespace dgm::api {

/// Returns the measures of `report` as a JSON object.
std::string format_report_json(const Report& report);

}  // namespace dgm::api
