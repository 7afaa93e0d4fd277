#include "core/checks.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "core/text.h"

namespace dgm {
namespace {

// Returns the Damerau-Levenshtein distance between `a` and `b`.
size_t compute_edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> second_previous(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    second_previous.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool is_swap = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (is_swap) row[j] = std::min(row[j], second_previous[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string suggest_name(std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kMaxListed = 12;
  constexpr size_t kMaxLength = 100;
  const std::string query = to_lower(name.substr(0, kMaxLength));
  const std::string* nearest = nullptr;
  size_t min_distance = std::min(2 + query.size() / 4, query.size());
  for (const std::string& candidate : known) {
    const std::string other = to_lower(std::string_view(candidate).substr(0, kMaxLength));
    const bool is_prefix = query.size() >= 3 && other.starts_with(query);
    const size_t distance = is_prefix ? 1 : compute_edit_distance(query, other);
    if (distance < min_distance) {
      min_distance = distance;
      nearest = &candidate;
    }
  }
  if (nearest != nullptr) return fmt::format("did you mean '{}'?", *nearest);
  if (known.empty()) return "no choices are available";
  const std::span listed(known.data(), std::min(known.size(), kMaxListed));
  return fmt::format("the choices are {}{}", fmt::join(listed, ", "),
                     known.size() > kMaxListed ? ", ..." : "");
}

void fail_unknown(std::string_view kind, std::string_view name, const std::vector<std::string>& known) {
  fail<UsageError>("unknown {} '{}'; {}", kind, name, suggest_name(name, known));
}

}  // namespace dgm
