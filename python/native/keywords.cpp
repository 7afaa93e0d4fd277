#include "keywords.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "api/resources.h"
#include "arrow_streams.h"

namespace dgm::python {

using Strings = std::vector<std::string>;
using StringMap = std::map<std::string, std::string>;

nanobind::object Keywords::take_value(const char* name) {
  known_names_.emplace_back(name);
  return values_.get(name, nanobind::none());
}

void Keywords::check_all_used() const {
  for (const auto& [key, value] : values_) {
    if (const auto name = nanobind::cast<std::string>(key); !std::ranges::contains(known_names_, name))
      fail_unknown("keyword argument", name, known_names_);
  }
}

std::optional<DataSource> Keywords::find_source(const char* name) {
  const nanobind::object value = take_value(name);
  if (value.is_none()) return std::nullopt;
  return nanobind::isinstance<nanobind::str>(value) ? DataSource(nanobind::cast<std::string>(value))
                                                    : DataSource(import_table(value));
}

std::optional<torch::Device> Keywords::find_device() {
  return find<std::string>("device").transform(
      [](const std::string& name) { return api::parse_device(name); });
}

std::optional<torch::Dtype> Keywords::find_dtype() {
  return find_choice<torch::Dtype>("dtype", {{"float32", torch::kFloat}, {"float64", torch::kDouble}});
}

ReadOptions Keywords::get_read_options() {
  return {.delimiter = find<char>("delimiter"),
          .decimal = find_choice<char>("decimal", {{".", '.'}, {",", ','}}),
          .header = find<bool>("header"),
          .skip_lines = get<uint32_t>("skip_lines"),
          .encoding = get<std::string>("encoding"),
          .day_first = find_choice<bool>("dates", {{"day-first", true}, {"month-first", false}}),
          .header_rows = find<uint8_t>("header_rows"),
          .quoting = find<bool>("quoting"),
          .missing_values = get<Strings>("missing_values")};
}

FitOptions Keywords::get_fit_options() {
  return {.model = find<std::string>("model"),
          .settings = get<StringMap>("set"),
          .columns = get<Strings>("columns"),
          .drop = get<Strings>("drop"),
          .context = get<Strings>("context"),
          .weight = find<std::string>("weight"),
          .group = find<std::string>("group"),
          .types = get<StringMap>("type"),
          .image_shape = get<std::vector<int64_t>>("image_shape"),
          .graph = find<std::variant<std::string, NamedEdges>>("graph"),
          .valid = find_source("valid"),
          .read_options = get_read_options(),
          .train_options = {.epochs = find<int64_t>("epochs"),
                            .batch_size = find<int64_t>("batch_size"),
                            .learning_rate = get("lr", TrainOptions().learning_rate),
                            .weight_decay = find<double>("weight_decay"),
                            .patience = find<int64_t>("patience"),
                            .max_seconds = find<double>("max_seconds"),
                            .valid_fraction = find<double>("valid_fraction"),
                            .seed = get<uint64_t>("seed")},
          .device = find_device().value_or(torch::kCPU),
          .dtype = find_dtype(),
          .memory_bytes = find<std::string>("memory").transform(api::parse_memory_size)};
}

QueryValues Keywords::get_query() {
  return {get<StringMap>("given"), get<StringMap>("do"), get<Strings>("conditions")};
}

}  // namespace dgm::python
