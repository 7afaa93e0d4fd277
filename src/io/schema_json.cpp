#include "io/schema_json.h"

#include "core/checks.h"
#include "io/checked_json.h"

namespace dgm {
namespace {

constexpr std::array kRelationNames = {"mapping", "linear", "order"};  // in the order of Relation::Kind

/// JSON has no infinity, so an infinite bound is omitted.
void write_range(nlohmann::json& entry, const std::string& key, const Range& range) {
  if (std::isfinite(range.low)) entry[key]["low"] = range.low;
  if (std::isfinite(range.high)) entry[key]["high"] = range.high;
}

Range read_range(const nlohmann::json& entry, const std::string& key) {
  const nlohmann::json bounds = entry.value(key, nlohmann::json::object());
  return {bounds.value("low", Range().low), bounds.value("high", Range().high)};
}

nlohmann::json columns_to_json(const std::vector<Column>& columns) {
  nlohmann::json list = nlohmann::json::array();
  for (const Column& column : columns) {
    nlohmann::json entry = {{"name", column.name}, {"type", get_type_name(column.type)}};
    if (!column.labels.empty()) {
      entry["labels"] = column.labels;
    } else if (!column.values.empty()) {
      entry["values"] = column.values;
    }
    if (column.grid.step > 0) entry["grid"] = {{"step", column.grid.step}, {"origin", column.grid.origin}};
    if (column.is_bounded()) entry["low"] = column.range.low;
    if (std::isfinite(column.range.high)) entry["high"] = column.range.high;
    if (column.range.periodic) entry["periodic"] = true;
    if (column.clock != Clock::kNone) entry["clock"] = get_clock_name(column.clock);
    if (column.is_compact) entry["compact"] = true;
    write_range(entry, "support", column.support);
    write_range(entry, "limits", column.limits);
    if (!column.weekly_cycle.empty()) entry["weekly_cycle"] = column.weekly_cycle;
    if (column.has_missing_values) entry["has_missing_values"] = true;
    list.push_back(std::move(entry));
  }
  return list;
}

std::vector<Column> columns_from_json(const nlohmann::json& list) {
  std::vector<Column> columns;
  for (const nlohmann::json& entry : list) {
    Column column{entry.at("name").get<std::string>(),
                  parse_column_type(entry.at("type").get<std::string>())};
    if (entry.contains("labels")) column = Column::make_text(column.name, entry["labels"]);
    if (entry.contains("values")) entry["values"].get_to(column.values);
    if (entry.contains("grid")) column.grid = {entry["grid"].at("step"), entry["grid"].at("origin")};
    column.range = {entry.value("low", column.range.low), entry.value("high", column.range.high),
                    entry.value("periodic", false)};
    if (entry.contains("clock")) column.clock = parse_clock_name(entry["clock"].get<std::string>());
    column.is_compact = entry.value("compact", false);
    column.support = read_range(entry, "support");
    column.limits = read_range(entry, "limits");
    column.weekly_cycle = entry.value("weekly_cycle", column.weekly_cycle);
    column.has_missing_values = entry.value("has_missing_values", false);
    columns.push_back(std::move(column));
  }
  return columns;
}

}  // namespace

void to_json(nlohmann::json& json, const Edge& edge) { json = {edge.parent, edge.child}; }

void from_json(const nlohmann::json& json, Edge& edge) {
  edge = {get_json_integer(json.at(0)), get_json_integer(json.at(1))};
}

void to_json(nlohmann::json& json, const LearningCurve& curve) {
  json = {{"model", curve.model}, {"points", nlohmann::json::array()}};
  for (const auto& [epoch, loss, valid_loss] : curve.points)
    json["points"].push_back({epoch, loss, valid_loss});
}

void from_json(const nlohmann::json& json, LearningCurve& curve) {
  const auto get_real_or_nan = [](const nlohmann::json& entry) {
    return entry.is_null() ? std::nan("") : entry.get<double>();
  };
  curve = {json.at("model")};
  for (const nlohmann::json& point : json.at("points"))
    curve.points.push_back(
        {get_real_or_nan(point.at(0)), get_real_or_nan(point.at(1)), get_real_or_nan(point.at(2))});
}

nlohmann::json schema_to_json(const Schema& schema) {
  nlohmann::json json = {{"features", columns_to_json(schema.features)},
                         {"context", columns_to_json(schema.context)},
                         {"graph", schema.graph}};
  if (const auto& image = schema.image)
    json["image"] = {{"height", image->height},
                     {"width", image->width},
                     {"channels", image->channels},
                     {"white", image->white_level}};
  if (!schema.missing_values.empty()) json["missing_values"] = schema.missing_values;
  if (schema.is_graph_learned) json["learned_graph"] = true;
  if (!schema.weight.empty()) json["weight"] = schema.weight;
  for (const Relation& relation : schema.relations)
    json["relations"].push_back({{"kind", kRelationNames[std::to_underlying(relation.kind)]},
                                 {"target", relation.target},
                                 {"sources", relation.sources},
                                 {"coefficients", relation.coefficients},
                                 {"offset", relation.offset},
                                 {"scale", relation.scale}});
  return json;
}

Schema schema_from_json(const nlohmann::json& json) {
  Schema schema{columns_from_json(json.at("features")), columns_from_json(json.at("context")),
                json.at("graph")};
  if (const auto image = json.find("image"); image != json.end())
    schema.image = {get_json_integer(image->at("height")), get_json_integer(image->at("width")),
                    get_json_integer(image->at("channels")), image->at("white")};
  schema.missing_values = json.value("missing_values", schema.missing_values);
  schema.weight = json.value("weight", "");
  schema.is_graph_learned = json.value("learned_graph", false);
  for (const nlohmann::json& entry : json.value("relations", nlohmann::json::array()))
    schema.relations.push_back({parse_enum<Relation::Kind>("relation", entry.at("kind").get<std::string>(),
                                                           {std::from_range, kRelationNames}),
                                get_json_integer(entry.at("target")), get_json_integers(entry.at("sources")),
                                entry.at("coefficients"), entry.at("offset"), entry.at("scale")});
  return schema;
}

}  // namespace dgm
