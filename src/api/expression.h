#pragma once

#include <torch/types.h>

#include <memory>
#include <string>
#include <vector>

#include "dgm/columns/schema.h"

namespace mu {
class Parser;
}

namespace dgm::api {

/// An arithmetic expression over named columns, such as `body mass > 4000 and species == Gentoo`.
class Expression {
 public:
  /// Parses `text` over `columns`. Throws UsageError with the position of a syntax error.
  Expression(const std::string& text, const std::vector<Column>& columns);
  ~Expression();
  Expression(const Expression&) = delete;
  Expression& operator=(const Expression&) = delete;

  /// Evaluates the expression on `rows` [n, columns] and returns [n].
  torch::Tensor operator()(const torch::Tensor& rows);

 private:
  std::vector<int64_t> used_columns_;  // indices of the referenced columns
  std::vector<double> values_;         // parser variables, one per referenced column
  std::unique_ptr<mu::Parser> parser_;
};

}  // namespace dgm::api
