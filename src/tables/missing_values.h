#pragma once

// Detection of missing-value markers.

#include <torch/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dgm {

/// Returns whether `cell`, in a numeric or time column, is empty or a standard missing-value marker.
bool is_missing(std::string_view cell);

/// Returns whether `cell` is missing in a text column, where "none", "missing" and "-" are valid labels.
bool is_missing_label(std::string_view cell);

/// Returns whether `cell` is NA or a run of asterisks, which may be a label or a missing value.
bool is_ambiguous_marker(std::string_view cell);

/// Returns whether the ambiguous `marker` is a label, given the column's `labels`: NA among abbreviations
/// such as EU and APAC, a single asterisk, or one of several runs of asterisks.
bool resembles_labels(std::string_view marker, std::span<const std::string> labels);

/// User-specified missing values. Text matches case-insensitively; numbers and dates match by value.
class CustomMissingValues {
 public:
  explicit CustomMissingValues(const std::vector<std::string>& markers);

  bool contains(std::string_view cell) const;
  bool contains(double number) const;
  /// Replaces the missing numbers in the float64 tensor `values` with NaN, in place.
  void mask(const torch::Tensor& values) const;

 private:
  std::vector<std::string> match_keys_;
  std::vector<double> numbers_, times_;
};

}  // namespace dgm
