#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "core/checks.h"
#include "dgm/api/fit.h"

namespace dgm::python {

/// Converts the keyword arguments of a call to the library's options. None selects the default.
class Keywords {
 public:
  explicit Keywords(nanobind::dict values) : values_(std::move(values)) {}

  template <class T>
  std::optional<T> find(const char* name) {
    const nanobind::object value = take_value(name);
    if (T result; value.is_none() || nanobind::try_cast(value, result))
      return value.is_none() ? std::nullopt : std::optional(std::move(result));
    fail<UsageError>("{} has an invalid type or value: {:.80}", name, nanobind::repr(value).c_str());
  }

  template <class T>
  T get(const char* name, T default_value = {}) {
    return find<T>(name).value_or(std::move(default_value));
  }

  template <class T>
  std::optional<T> find_choice(const char* name, const std::map<std::string, T>& choices) {
    return find<std::string>(name).transform([&](const std::string& choice) {
      if (!choices.contains(choice)) fail_unknown(name, choice, {std::from_range, std::views::keys(choices)});
      return choices.at(choice);
    });
  }

  /// Converts a path or an Arrow stream.
  std::optional<DataSource> find_source(const char* name);
  DataSource get_source(const char* name) { return find_source(name).value(); }

  std::optional<torch::Device> find_device();
  std::optional<torch::Dtype> find_dtype();
  ReadOptions get_read_options();
  FitOptions get_fit_options();
  QueryValues get_query();

  /// Throws UsageError for a keyword that no method above has read.
  void check_all_used() const;

 private:
  nanobind::object take_value(const char* name);

  nanobind::dict values_;
  std::vector<std::string> known_names_;
};

}  // namespace dgm::python
