#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "dgm/core/model.h"

namespace dgm {

/// Describes a model type to the trainer, model files and the command line.
struct ModelSpec {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  Recipe::Builder builder;
  Abilities abilities = {};
  /// A trainer from <dgm/train/trainer.h>. If it is null or does not support the model, `train` selects one.
  const Trainer* trainer = nullptr;
};

/// The model types, by name.
class Registry {
 public:
  /// Registers `spec`. Throws if its name is already registered. Not thread-safe.
  void add(ModelSpec spec);

  /// Returns the spec called `name`. Throws UsageError with the closest match if it is unknown.
  const ModelSpec& find(std::string_view name) const;

  /// Returns a recipe for model `name`. Throws UsageError if `name` or `settings` is invalid.
  Recipe recipe(std::string_view name, const Settings& settings = {}) const;

  const std::deque<ModelSpec>& models() const { return models_; }

 private:
  std::deque<ModelSpec> models_;
};

}  // namespace dgm
