#pragma once

#include <fmt/ranges.h>
#include <torch/types.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "dgm/core/error.h"

namespace dgm {

template <class Exception = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

template <class T>
void check_at_least(std::string_view name, T value, std::type_identity_t<T> min_value) {
  if (!(value >= min_value)) fail<UsageError>("{} must be at least {}, but is {}", name, min_value, value);
}

template <class T>
void check_positive(std::string_view name, T value) {
  if (!(value > 0)) fail<UsageError>("{} must be positive, but is {}", name, value);
}

template <class T>
void check_between(std::string_view name, T value, std::type_identity_t<T> min_value,
                   std::type_identity_t<T> max_value) {
  if (!(value >= min_value && value <= max_value)) {
    fail<UsageError>("{} must be between {} and {}, but is {}", name, min_value, max_value, value);
  }
}

inline void check_shape(std::string_view name, const torch::Tensor& tensor, torch::IntArrayRef shape) {
  if (!tensor.defined()) fail<UsageError>("{} must have shape {}, but is undefined", name, shape);
  if (tensor.sizes() != shape)
    fail<UsageError>("{} must have shape {}, but has shape {}", name, shape, tensor.sizes());
}

/// Returns the length of `vector`. Throws UsageError unless it is 1-D.
inline int64_t get_length(std::string_view name, const torch::Tensor& vector) {
  if (!vector.defined() || vector.dim() != 1) fail<UsageError>("{} must be a vector", name);
  return vector.size(0);
}

inline void check_all(const torch::Tensor& condition, std::string_view requirement) {
  if (!condition.all().item<bool>()) fail<UsageError>("{}", requirement);
}

/// Throws unless `part` has the feature count of `composite`, and either its context size or 0.
template <class Part, class Composite>
void check_part_sizes(std::string_view name, const Part& part, const Composite& composite) {
  if (part.features() != composite.features() ||
      (part.context() != 0 && part.context() != composite.context())) {
    fail<UsageError>("{} has features={} and context={}, but expected {} and {}", name, part.features(),
                     part.context(), composite.features(), composite.context());
  }
}

/// Returns "did you mean 'x'?" for the entry of `known` closest to `name`, or else a list of `known`.
std::string suggest_name(std::string_view name, const std::vector<std::string>& known);

/// Throws UsageError for an unknown `name` of `kind`, with a suggestion from `known`.
[[noreturn]] void fail_unknown(std::string_view kind, std::string_view name,
                               const std::vector<std::string>& known);

/// Returns the enumerator called `name`. `names` must be in enumerator order.
template <class Enum>
Enum parse_enum(std::string_view kind, std::string_view name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail_unknown(kind, name, names);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace dgm
