#pragma once

#include "dgm/tables/writer.h"

namespace dgm {

/// Formats `blocks` as CSV in parallel, and returns the text in consecutive parts. Tensors must be contiguous
/// float64 on the CPU.
std::vector<std::string> format_csv_rows(std::vector<Cells> blocks, int64_t row_count);

}  // namespace dgm
