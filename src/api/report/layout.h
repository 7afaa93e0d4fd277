#pragma once

// The HTML containers of a report. `content` is HTML.

#include <fmt/format.h>

#include "api/report/plot.h"

namespace dgm::report {

inline std::string render_card(std::string_view content, std::string_view style = "") {
  return fmt::format(R"(<div class="card {}">{}</div>)", style, content);
}

inline std::string render_card_grid(std::string_view content, std::string_view style = "") {
  return fmt::format(R"(<div class="cards {}">{}</div>)", style, content);
}

inline std::string render_section(std::string_view heading, std::string_view caption,
                                  std::string_view content) {
  return fmt::format("<h2>{}</h2><p>{}</p>{}\n", heading, caption, content);
}

/// Returns a card with the text `value` and `caption` under the heading `name`.
inline std::string render_statistic(std::string_view name, const std::string& value,
                                    const std::string& caption) {
  return render_card(fmt::format("<small>{}</small><strong>{}</strong><small>{}</small>", name,
                                 escape_html(value), escape_html(caption)));
}

}  // namespace dgm::report
