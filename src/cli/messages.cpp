#include "cli/messages.h"

#include "cli/cluster.h"

namespace dgm::cli {

Flag make_json_flag() { return {"json", "", "print the result as JSON"}; }

void warn(const std::string& message) {
  if (get_cluster().process_group.rank == 0) std::fputs((message + "\n").c_str(), stderr);
}

std::string format_node_name(const Column& column, int64_t category) {
  if (column.is_bounded())
    return fmt::format("{}({})", std::isinf(column.range.high) ? "softplus⁻¹" : "logit", column.name);
  return category == 0 ? column.name : fmt::format("[{}={}]", column.name, column.format_category(category));
}

nlohmann::ordered_json option_to_json(const Option& option) {
  if (option.is_auto()) return option.format_value();
  return std::visit([](const auto& value) { return nlohmann::ordered_json(value); }, option.value);
}

std::string describe_estimator(const TableModel& model) {
  const Options& options = model.inner().recipe().value().options;
  if (!options.has("eval_samples")) return "an estimate, by importance sampling";
  return fmt::format(
      "an estimate from {} importance samples per row; a larger --samples refines it and usually increases "
      "it",
      options.integer("eval_samples"));
}

}  // namespace dgm::cli
