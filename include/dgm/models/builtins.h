#pragma once

#include "dgm/core/registry.h"

namespace dgm {

/// Returns the global registry, which initially holds the built-in models.
Registry& registry();

/// Returns an untrained model of type `name`, as in make_model("nsf", 4, 0, {{"bins", "12"}}).
std::shared_ptr<Model> make_model(std::string_view name, int64_t features, int64_t context = 0,
                                  const Settings& settings = {});

}  // namespace dgm
