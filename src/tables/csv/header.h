#pragma once

#include "tables/csv/text_sample.h"

namespace dgm {

struct Header {
  std::vector<std::string> names;  ///< Empty if there is no header.
  size_t body_index = 0;           ///< The index of the first data row in the sample's records.
  std::vector<std::string> warnings = {};
};

/// Splits `sample`, from the file `source`, into preamble, header and body. Throws if the split is ambiguous.
Header find_header(const std::string& source, const TextSample& sample, const ReadOptions& options);

}  // namespace dgm
