#pragma once

#include "dgm/api/fitted_model.h"

namespace dgm::report {

/// Renders the section that says whether samples are fit to share.
std::string render_quality_section(const SampleQuality& quality);

/// Returns "" if `coverage` is empty.
std::string render_coverage_section(const std::vector<Coverage>& coverage);

}  // namespace dgm::report
