#pragma once

#include <nlohmann/json.hpp>

#include "dgm/columns/schema.h"
#include "dgm/core/learning_curve.h"

namespace dgm {

/// An edge is serialized as [parent, child].
void to_json(nlohmann::json& json, const Edge& edge);
void from_json(const nlohmann::json& json, Edge& edge);

void to_json(nlohmann::json& json, const LearningCurve& curve);
void from_json(const nlohmann::json& json, LearningCurve& curve);

nlohmann::json schema_to_json(const Schema& schema);
Schema schema_from_json(const nlohmann::json& json);

}  // namespace dgm
