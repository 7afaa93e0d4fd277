#include "ensemble/member_names.h"

#include <algorithm>

namespace dgm {

std::vector<std::string> make_member_names(const std::vector<std::shared_ptr<Model>>& members,
                                           bool list_all_options) {
  std::vector<std::string> descriptions;
  for (const auto& member : members) {
    const Recipe& recipe = member->recipe().value();
    std::string& description = descriptions.emplace_back(recipe.model);
    for (const auto& [index, option] : std::views::enumerate(recipe.options.all())) {
      const auto has_other_value = [&](const std::shared_ptr<Model>& other) {
        return other->recipe()->model == recipe.model &&
               other->recipe()->options.all()[index].format_value() != option.format_value();
      };
      if (option.name == "edges") continue;
      if (list_all_options || std::ranges::any_of(members, has_other_value))
        description += fmt::format(" {}={}", option.name, option.format_value());
    }
  }
  std::vector<std::string> names;
  std::map<std::string, int> counts;
  for (const std::string& description : descriptions) {
    const bool is_unique = std::ranges::count(descriptions, description) == 1;
    names.push_back(is_unique ? description : fmt::format("{} #{}", description, ++counts[description]));
  }
  return names;
}

}  // namespace dgm
