#include "dgm/io/model_file.h"

#include <nlohmann/json.hpp>

#include "core/checks.h"
#include "core/tensors.h"
#include "core/text.h"
#include "dgm/columns/table_model.h"
#include "dgm/models/builtins.h"
#include "io/calibration_json.h"
#include "io/checked_json.h"
#include "io/safetensors.h"
#include "io/schema_json.h"

namespace dgm {
namespace {

using nlohmann::json;

json config_to_json(const Model& model) {
  const std::optional<Recipe>& recipe = model.recipe();
  if (!recipe)
    fail<UsageError>("{} was not built by the registry, so it cannot be saved; register it first",
                     model.name());
  json options = json::object();
  for (const Option& option : recipe->options.all()) options[option.name] = option.format_value();
  return {{"model", recipe->model},
          {"options", options},
          {"features", model.features()},
          {"context", model.context()},
          {"categories", model.variables().categories},
          {"graph", model.variables().graph},
          {"gated", model.variables().gated},
          {"dtype", get_dtype_name(model.weight_dtype())}};
}

void check_finite_state(const State& state) {
  for (const auto& item : state) {
    if (!item->isfinite().all().item<bool>()) fail("tensor '{}' is not finite", item.key());
  }
}

const std::string& get_metadata_entry(const Archive& archive, const std::string& key) {
  const auto found = archive.metadata.find(key);
  if (found == archive.metadata.end()) fail("not a dgm model: metadata key '{}' is missing", key);
  return found->second;
}

int64_t read_format_version(const Archive& archive) {
  const int64_t version = parse_integer("format version", get_metadata_entry(archive, "dgm_format"));
  if (version < 1 || version > kFormatVersion) {
    fail("unsupported format version {}: expected 1 to {}; use a newer dgm", version, kFormatVersion);
  }
  return version;
}

/// Format version 1 lacks gated features and the Standardize shape tensors, which get their default values.
void migrate_v1_config(Archive& archive) {
  json config = parse_header_json(get_metadata_entry(archive, "config"));
  config["gated"] = json::array();
  archive.metadata["config"] = config.dump();
}

void migrate_v1_tensors(Archive& archive, const Model& model) {
  for (const auto& module : model.named_modules("", /*include_self=*/false)) {
    const auto* standardize = module.value()->as<Standardize>();
    if (standardize == nullptr) continue;
    for (const auto& [name, values] :
         {std::pair(".knee", standardize->knee()), std::pair(".skew", standardize->skew())}) {
      if (archive.tensors.contains(module.key() + name))
        fail("format version 1 has no tensor '{}{}'", module.key(), name);
      archive.tensors.insert(module.key() + name, values.clone());
    }
  }
}

std::shared_ptr<Model> build_model(const Archive& archive) {
  // Limit allocation to the file's weight count, so that invalid options fail before allocating memory.
  int64_t weight_count = 0;
  for (const auto& item : archive.tensors) weight_count += item->numel();
  const InitScope scope(0, weight_count);

  const json config = parse_header_json(get_metadata_entry(archive, "config"));
  const Recipe recipe =
      registry().recipe(config.at("model").get<std::string>(), config.at("options").get<Settings>());
  std::shared_ptr<Model> model =
      archive.metadata.contains("schema")
          ? std::make_shared<TableModel>(schema_from_json(parse_header_json(archive.metadata.at("schema"))),
                                         recipe)
          : recipe.build({get_json_integer(config.at("features")), get_json_integer(config.at("context")),
                          get_json_integers(config.at("categories")), config.at("graph"),
                          get_json_integers(config.at("gated"))});
  if (auto* const table = model->as<TableModel>()) {
    if (archive.metadata.contains("history"))
      parse_header_json(archive.metadata.at("history")).get_to(table->history);
    if (archive.metadata.contains("attributes"))
      parse_header_json(archive.metadata.at("attributes")).get_to(table->attributes);
    if (archive.metadata.contains("calibration"))
      table->calibration = calibration_from_json(parse_header_json(archive.metadata.at("calibration")),
                                                 table->features() + table->context());
  }
  model->to(config.at("dtype") == "float64" ? torch::kDouble : torch::kFloat);
  return model;
}

std::shared_ptr<Model> restore_model(Archive archive) {
  const int64_t version = read_format_version(archive);
  if (version == 1) migrate_v1_config(archive);
  std::shared_ptr<Model> model = build_model(archive);
  if (version == 1) migrate_v1_tensors(archive, *model);
  check_finite_state(archive.tensors);
  load_state_dict(*model, archive.tensors);
  for (const auto& item : get_state_dict(*model)) {
    if (item->dtype() != archive.tensors[item.key()].dtype())
      fail("tensor '{}' has the wrong type: expected {}, got {}", item.key(),
           c10::toString(item->scalar_type()), c10::toString(archive.tensors[item.key()].scalar_type()));
  }
  for (const auto& module : model->modules()) {
    if (const auto* dgm_module = module->as<Module>()) dgm_module->check_state();
  }
  model->eval();
  return model;
}

}  // namespace

void save(const Model& model, const std::filesystem::path& path) {
  const auto* table_model = dynamic_cast<const TableModel*>(&model);
  Archive archive{{{"dgm_format", std::to_string(kFormatVersion)},
                   {"config", config_to_json(get_inner_model(model)).dump()}},
                  get_state_dict(model)};
  if (table_model != nullptr) archive.metadata["schema"] = schema_to_json(table_model->schema()).dump();
  if (table_model != nullptr && !table_model->history.empty())
    archive.metadata["history"] = json(table_model->history).dump();
  if (table_model != nullptr && !table_model->attributes.empty())
    archive.metadata["attributes"] = json(table_model->attributes).dump();
  if (table_model != nullptr && table_model->calibration)
    archive.metadata["calibration"] = json(*table_model->calibration).dump();
  check_finite_state(archive.tensors);
  write_archive(path, archive);
}

std::shared_ptr<Model> load(const std::filesystem::path& path) {
  try {
    return restore_model(read_archive(path));
  } catch (const Error& error) {
    fail("cannot load {}: {}", path.string(), error.what());
  } catch (const json::exception& error) {
    fail("cannot load {}: malformed header ({})", path.string(), error.what());
  }
}

}  // namespace dgm
