#pragma once

#include "tables/csv/text_sample.h"

namespace dgm {

enum class HeaderEvidence : std::uint8_t { kNone, kAmbiguous, kStrong };

/// Returns the evidence that the numbers in record `record_index` of `sample` are column names: years,
/// wavelengths or pandas's 0, 1, 2. With `is_below_header`, only years qualify.
HeaderEvidence assess_numeric_header(const TextSample& sample, size_t record_index, bool is_below_header);

/// Returns the number of cells of record `record_index` that recur in later rows, minus the number that do
/// not recur in a categorical column. A column name may also be a category, such as "smoker". `words_only`
/// skips typed columns.
int count_recurring_cells(const TextSample& sample, size_t record_index, bool words_only);

}  // namespace dgm
