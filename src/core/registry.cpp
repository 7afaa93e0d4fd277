#include "dgm/core/registry.h"

#include <algorithm>

#include "core/checks.h"

namespace dgm {

void Registry::add(ModelSpec spec) {
  if (std::ranges::contains(models_, spec.name, &ModelSpec::name)) {
    fail<UsageError>("a model named '{}' is already registered", spec.name);
  }
  models_.push_back(std::move(spec));
}

const ModelSpec& Registry::find(std::string_view name) const {
  std::vector<std::string> names;
  for (const ModelSpec& spec : models_) {
    if (spec.name == name) return spec;
    names.push_back(spec.name);
  }
  fail_unknown("model", name, names);
}

Recipe Registry::recipe(std::string_view name, const Settings& settings) const {
  const ModelSpec& spec = find(name);
  return {spec.name, Options(spec.options, settings), spec.builder, spec.abilities, spec.trainer};
}

}  // namespace dgm
